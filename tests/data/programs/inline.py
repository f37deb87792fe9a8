import numpy as np

X = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1], [1, 1, 0]])
y = np.array([[0], [1], [1], [0], [1]])
w0 = 2 * np.random.random((3, 4)) - 1
w1 = 2 * np.random.random((4, 1)) - 1
for j in range(60000):
    l1 = 1 / (1 + np.exp(-X.dot(w0)))
    l2 = 1 / (1 + np.exp(-l1.dot(w1)))
    top = (y - l2) * l2 * (1 - l2)
    mid = top.dot(w1.T) * l1 * (1 - l1)
    w1 += l1.T.dot(top)
    w0 += X.T.dot(mid)
