import numpy as np


class Dense:
    def __init__(self, n_in, n_out):
        self.W = np.random.randn(n_in, n_out) * 0.3
        self.b = np.zeros((1, n_out))
        self.dW, self.db = np.zeros_like(self.W), np.zeros_like(self.b)

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, g):
        self.dW = self.x.T @ g
        self.db = g.sum(axis=0, keepdims=True)
        return g @ self.W.T

    def step(self, lr):
        self.W -= lr * self.dW
        self.b -= lr * self.db


class Activation:
    def __init__(self, kind):
        self.kind = kind

    def forward(self, z):
        if self.kind == "tanh":
            self.a = np.tanh(z)
        elif self.kind == "relu":
            self.a = np.maximum(z, 0)
        return self.a

    def backward(self, g):
        if self.kind == "tanh":
            return g * (1 - self.a**2)
        return g * (self.a > 0)

    def step(self, lr):
        pass


def loss(out, y):
    return np.mean((out - y) ** 2)


def fit(model, x, y, lr):
    for epoch in range(5000):
        out = x
        for layer in model:
            out = layer.forward(out)
        if (epoch + 1) % 100 == 0:
            print(epoch, loss(out, y))
        g = 2 * (out - y) / out.size
        for layer in reversed(model):
            g = layer.backward(g)
        for layer in model:
            layer.step(lr)


def main():
    x = np.random.randn(200, 3)
    y = np.sin(x[:, :2])
    model = [Dense(3, 6), Activation("tanh"), Dense(6, 2)]
    fit(model, x, y, 0.05)


if __name__ == "__main__":
    main()
