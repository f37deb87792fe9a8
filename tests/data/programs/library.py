import numpy as np


def tanh(z):
    return np.tanh(z)


def tanh_prime(z):
    return 1 - np.tanh(z) ** 2


def mse(y, out):
    return np.mean((out - y) ** 2)


def mse_prime(y, out):
    return 2 * (out - y) / y.size


class Dense:
    def __init__(self, n_in, n_out):
        self.W, self.b = np.random.randn(n_in, n_out), np.zeros((1, n_out))

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, g, rate):
        back = g @ self.W.T
        self.W -= rate * self.x.T @ g
        self.b -= rate * g.sum(axis=0)
        return back


class Squash:
    def __init__(self, f, f_prime):
        self.f, self.f_prime = f, f_prime

    def forward(self, z):
        self.z = z
        return self.f(z)

    def backward(self, g, rate):
        return g * self.f_prime(self.z)


class Stack:
    def __init__(self):
        self.parts = []

    def add(self, part):
        self.parts.append(part)

    def use(self, loss, loss_prime):
        self.loss, self.loss_prime = loss, loss_prime

    def __call__(self, x):
        for part in self.parts:
            x = part.forward(x)
        return x

    def fit(self, x, y, epochs, rate):
        for epoch in range(epochs):
            out = self(x)
            print(epoch, self.loss(y, out))
            g = self.loss_prime(y, out)
            for part in reversed(self.parts):
                g = part.backward(g, rate)
