import numpy as np
import pandas as pd


def softmax(z):
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


class Net:
    def __init__(self, sizes, lr=0.001):
        self.lr = lr
        self.U = np.random.randn(sizes[0], sizes[1]) * 0.1
        self.c = np.zeros(sizes[1])
        self.V = np.random.randn(sizes[1], sizes[2]) * 0.1
        self.d = np.zeros(sizes[2])

    def predict(self, x):
        self.h = np.maximum(x.dot(self.U) + self.c, 0)
        return softmax(self.h.dot(self.V) + self.d)

    def learn(self, x, y):
        out = self.predict(x)
        top = (out - np.eye(3)[y]) / len(x)
        mid = top.dot(self.V.T) * (self.h > 0)
        self.V -= self.lr * self.h.T.dot(top)
        self.d -= self.lr * top.sum(axis=0)
        self.U -= self.lr * x.T.dot(mid)
        self.c -= self.lr * mid.sum(axis=0)


table = pd.read_csv("absent.csv").values
features, labels = table[:, 1:], table[:, 0]
net = Net([8, 5, 3])
for epoch in range(100000):
    net.learn(features, labels)
