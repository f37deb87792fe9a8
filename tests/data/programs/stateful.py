import numpy as np


class Plain:
    def change(self, gradient):
        return 0.1 * gradient


class Halved:
    def change(self, gradient):
        return 0.05 * gradient


class Net:
    def __init__(self, sizes):
        self.W = [np.random.randn(a, b) for a, b in zip(sizes, sizes[1:])]
        self.V = [np.zeros(W.shape) for W in self.W]
        self.rule = Plain()

    def set_optimiser(self, name):
        self.rule = {"plain": Plain, "halved": Halved}[name]()

    def take(self, x, y):
        self.x, self.y = x, y

    def forward(self):
        self.A = [self.x]
        for W in self.W:
            self.A.append(1 / (1 + np.exp(-self.A[-1] @ W)))
        return self.A[-1]

    def slopes(self, out):
        error, self.dW = out - self.y, {}
        for i in reversed(range(len(self.W))):
            error = error * self.A[i + 1] * (1 - self.A[i + 1])
            self.dW[i] = self.A[i].T @ error
            error = error @ self.W[i].T

    def backward(self, out):
        self.slopes(out)
        for i in range(len(self.W)):
            self.V[i] = 0.9 * self.V[i] + self.rule.change(self.dW[i])
            self.W[i] = self.W[i] - self.V[i]

    def train(self, epochs):
        for epoch in range(epochs):
            out = self.forward()
            self.backward(out)


X, Y = np.load("x.npy"), np.load("y.npy")
net = Net([4, 5, 2])
net.take(X, Y)
net.train(1000)
