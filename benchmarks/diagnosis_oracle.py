"""Tell right mutants from wrong ones with hand-made drivers and central differences.

Nothing here comes from gradcheck. Each driver calls one sample as its author does, and returns the
cost, the gradients if they are handed out, and the parameters after one step.
"""

import ast
import signal
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RATE, M = 0.3, 7
_RNG = np.random.default_rng(5)
X = _RNG.uniform(-1, 1, (4, M))
LABELS = np.arange(M) % 3
HOT, YES = np.eye(3)[LABELS].T, (LABELS[None] == 1) * 1.0


def _named(arrays):
    return {f"{'Wb'[i % 2]}{i // 2 + 1}": array for i, array in enumerate(arrays)}


def _logistic(ns, arrays):
    ns["m"], (w, b) = M, (arrays[0], float(arrays[1][0]))
    grads, cost = ns["propagate"](w, b, X, YES)
    after = ns["optimize"](w, b, X, YES, 1, RATE)[0]
    return cost, [grads["dw"], np.ravel(grads["db"])], [after["w"], np.ravel(after["b"])]


def _digits(ns, arrays):
    params = _named(arrays)
    AL, caches = ns["L_model_forward"](X, params)
    cost, grads = ns["compute_cost"](AL, HOT).sum(), ns["L_model_backward"](AL, HOT, caches)
    after = ns["update_parameters"](dict(params), grads, RATE)
    return cost, [grads[f"d{name}"] for name in params], [after[name] for name in params]


def _practice(ns, arrays):
    params = _named(arrays)
    cost, cache = ns["forward_propagation_n"](X, YES, params)
    grads = ns["backward_propagation_n"](X, YES, cache)
    after = ns["update_parameters"](params, grads, RATE)
    return cost, [grads[f"d{name}"] for name in params], [after[name] for name in params]


def _brain(ns, arrays):
    net = ns["Brain"]([4, 5, 3])
    net.Ws, net.Bs = arrays[::2], arrays[1::2]
    pairs = [(x[:, None], y[:, None]) for x, y in zip(X.T, HOT.T, strict=True)]
    cost = np.mean([net.cost(x, y) for x, y in pairs])
    found = [net.backprop(x, y) for x, y in pairs]
    grads = [np.mean([f[part][l] for f in found], axis=0) for l in (0, 1) for part in (1, 0)]
    net.study(pairs, 1, M, RATE, 0.0)
    return cost, grads, [net.Ws[0], net.Bs[0], net.Ws[1], net.Bs[1]]


def _classifier(ns, arrays):
    net = ns["PatchClassifier"](4, 5, 3, l2=0.2)
    net.params = dict(zip(net.params, arrays, strict=True))
    cost, grads = net.loss(X.T, LABELS)
    return cost, [grads[name] for name in net.params], None


def _perceptrons(ns, arrays):
    net = ns["MultiLayer"](4, 5, 3, RATE)
    net.inToHid, net.hidToOut = arrays
    cost = np.sum((net.evaluate(X[:, 0]) - HOT[:, 0]) ** 2) / 2
    net.trainOne(X[:, 0], HOT[:, 0])
    return cost, None, [net.inToHid, net.hidToOut]


def _layers(ns, arrays):
    first, second, head = ns["Linear"](4, 5), ns["Linear"](5, 3), ns["SoftmaxLoss"]()
    first.W, first.b, second.W, second.b = arrays
    net = ns["Chain"](first, ns["Leaky"](), second)
    cost = head(net(X.T), LABELS).mean()
    net.back(head.back())
    grads = [first.dW, first.db, second.dW, second.db]
    ns["clipped_sgd"](net, RATE, 50.0)
    return cost, grads, [first.W, first.b, second.W, second.b]


@dataclass(frozen=True)
class Sample:
    """A right script, the functions of its step, and how to drive them."""

    path: str
    functions: str
    drive: Callable
    shapes: tuple[tuple[int, ...], ...]


_DEEP = ((5, 4), (5, 1), (6, 5), (6, 1))
SAMPLES = (
    Sample("c02/logreg_cats.py", "sigmoid propagate optimize", _logistic, ((4, 1), (1,))),
    Sample(
        "c06/digits.py",
        "relu softmax L_model_forward compute_cost linear_backward L_model_backward "
        "update_parameters",
        _digits,
        (*_DEEP, (3, 6), (3, 1)),
    ),
    Sample(
        "c13/checking_practice.py",
        "relu sigmoid forward_propagation_n backward_propagation_n update_parameters",
        _practice,
        (*_DEEP, (1, 6), (1, 1)),
    ),
    Sample("f06/brain.py", "sig dsig backprop", _brain, ((5, 4), (5, 1), (3, 5), (3, 1))),
    Sample("f08/classifier.py", "loss", _classifier, ((4, 5), (5,), (5, 3), (3,))),
    Sample("f10/Perceptrons.py", "transferSlope evaluate trainOne", _perceptrons, ((5, 5), (3, 6))),
    Sample("f15/tinynn.py", "__call__ back clipped_sgd", _layers, ((4, 5), (1, 5), (5, 3), (1, 3))),
)


def _measured(sample, text):
    """Return the cost, its slopes, and the claims: the gradients, and the step over the rate."""
    ns = {"np": np, "numpy": np, "EPS": 1e-9, "print": lambda *_: None}
    ns["random"] = type("Unshuffled", (), {"shuffle": len})
    definitions = [n for n in ast.parse(text).body if isinstance(n, ast.FunctionDef | ast.ClassDef)]
    exec(compile(ast.Module(definitions, []), sample.path, "exec"), ns)  # noqa: S102
    rng = np.random.default_rng(11)
    arrays = [rng.uniform(-0.8, 0.9, shape) for shape in sample.shapes]
    cost, grads, after = sample.drive(ns, [array.copy() for array in arrays])
    ways = [[rng.normal(size=array.shape) for array in arrays] for _ in range(4)]
    slopes = []
    for way in ways:
        ends = ([a + h * v for a, v in zip(arrays, way, strict=True)] for h in (1e-6, -1e-6))
        above, below = (float(sample.drive(ns, end)[0]) for end in ends)
        slopes.append((above - below) / 2e-6)
    step = after and [(a - b) / RATE for a, b in zip(arrays, after, strict=True)]
    claims = [
        [sum(np.vdot(g, v) for g, v in zip(claim, way, strict=True)) for way in ways]
        for claim in filter(None, (grads, step))
    ]
    return float(cost), np.array(slopes), np.array(claims)


def _give_up(*_):
    raise TimeoutError


def truth(sample, original, mutant):
    """Return "wrong", "factor", "other" (a consistent network, but another one) or "same"."""
    signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 2)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            cost, slopes, claims = _measured(sample, mutant)
            ratios = claims / slopes
    except Exception:  # noqa: BLE001 - a mutant that crashes is wrong
        return "wrong"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    if not (ratios > 0).all() or not np.allclose(ratios, ratios[:, :1], rtol=1e-5, atol=0):
        return "wrong"
    if not np.allclose(ratios, 1, rtol=1e-5):
        return "factor"
    return "same" if np.isclose(cost, _measured(sample, original)[0], rtol=1e-7) else "other"
