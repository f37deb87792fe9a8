import numpy as np


def squash(z):
    return 1 / (1 + np.exp(-z))


class Tiny:
    def __init__(self):
        self.w1, self.w2, self.w3, self.w4 = np.random.randn(4)
        self.b1 = np.random.normal()

    def train(self, rows, targets):
        for epoch in range(1000):
            for x, target in zip(rows, targets):
                left, right = squash(self.w1 * x[0]), squash(self.w2 * x[1])
                out = squash(self.w3 * left + self.w4 * right + self.b1)
                top = (out - target) * out * (1 - out)
                self.w1 -= 0.1 * top * self.w3 * left * (1 - left) * x[0]
                self.w2 -= 0.1 * top * self.w4 * right * (1 - right) * x[1]
                self.w3 -= 0.1 * top * left
                self.w4 -= 0.1 * top * right
                self.b1 -= 0.1 * top


Tiny().train(np.array([[1, 2], [3, -1], [0, 2]]), np.array([1, 0, 1]))
