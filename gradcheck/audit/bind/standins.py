"""What a submission gets when it imports something that is not its own."""

import argparse
import importlib
import random
import sys
import time
from collections.abc import Iterator
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np

from gradcheck.audit.bind import legacy
from gradcheck.audit.bind.absent import Absent, Fatal

FRAMEWORKS = frozenset(
    ("torch", "tensorflow", "keras", "jax", "autograd", "theano", "mxnet", "paddle", "chainer")
)
# The rest of the standard library reaches files, processes or the network, or only wastes time.
_HARMLESS = frozenset(
    "__future__ abc array bisect builtins cmath collections contextlib copy dataclasses "  # noqa: SIM905
    "datetime decimal enum fractions functools heapq itertools math numbers operator pprint "
    "random re statistics string textwrap time timeit types typing typing_extensions "
    "warnings".split()
)
_FILES = "load loadtxt genfromtxt fromfile fromregex memmap save savez savez_compressed savetxt"
_SETTINGS = "seterr set_printoptions"

# Source text, so that it is traced like the author's own code.
ACTIVATIONS = """
import numpy as np

def sigmoid(Z):
    A = 1 / (1 + np.exp(-Z))
    return RESULT

def relu(Z):
    A = np.maximum(0, Z)
    return RESULT

def sigmoid_backward(dA, Z):
    A = 1 / (1 + np.exp(-Z))
    return dA * A * (1 - A)

def relu_backward(dA, Z):
    return dA * (Z > 0)
"""
OPTIMISERS = """
import numpy as np
from types import SimpleNamespace

def minimize(fun, x0, args=(), method=None, jac=None, **options):
    args = args if isinstance(args, tuple) else (args,)
    theta = np.array(x0, dtype=float).flatten()
    for _ in range(2):
        cost = fun(theta, *args)
        cost, gradient = (cost, jac(theta, *args)) if callable(jac) else cost
        theta = theta - np.asarray(gradient).flatten()
    return SimpleNamespace(x=theta, fun=cost)

def fmin_cg(f, x0, fprime=None, args=(), **options):
    return minimize(f, x0, args, jac=fprime).x

def fmin_tnc(func, x0, fprime=None, args=(), **options):
    return minimize(func, x0, args, jac=fprime).x, 0, 0

fmin_bfgs = fmin_ncg = fmin_cg
fmin_l_bfgs_b = fmin_tnc
"""
OPTIMISER_NAMES = frozenset(
    ("minimize", "fmin_cg", "fmin_bfgs", "fmin_ncg", "fmin_tnc", "fmin_l_bfgs_b")
)


class Partial(ModuleType):
    """A module of which we supply some names. All others are absent."""

    def __init__(self, name: str, names: dict[str, Any]) -> None:
        super().__init__(name)
        vars(self).update(names)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return library(f"{self.__name__}.{name}")


class _Progress:
    """A progress bar that only iterates."""

    def __init__(self, iterable: Any = (), *args: Any, **kwargs: Any) -> None:
        self._iterable = iterable

    def __iter__(self) -> Iterator[Any]:
        yield from self._iterable

    def __getattr__(self, name: str) -> Absent:
        return Absent("tqdm")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None


class _Distribution:
    """Any distribution of SciPy's. All that matters of initial weights is that they differ."""

    def __init__(self, scale: float | None = None) -> None:
        self.scale = scale

    def __call__(self, *args: Any, scale: float = 1, **kwargs: Any) -> "_Distribution":
        return _Distribution(scale)

    def rvs(self, *args: Any, size: Any = None, scale: float = 1, **kwargs: Any) -> Any:
        size = args[0] if self.scale and args else size
        return (self.scale or scale) * np.random.uniform(-1, 1, size)  # noqa: NPY002


class _OneHot:
    """scikit-learn's LabelBinarizer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.classes_: Any = None

    def fit(self, y: Any) -> Self:
        self.classes_ = np.unique(y)
        return self

    def transform(self, y: Any) -> Any:
        if isinstance(y, Absent) or isinstance(self.classes_, Absent):
            return Absent("encoded labels")
        table = (np.reshape(y, (-1, 1)) == self.classes_).astype(int)
        return table[:, 1:] if len(self.classes_) == 2 else table

    def fit_transform(self, y: Any) -> Any:
        return self.fit(y).transform(y)


class _Arguments(argparse.ArgumentParser):
    """A command line on which nothing was typed. What has no default is absent."""

    def parse_args(self, *args: Any, **kwargs: Any) -> Any:
        found = {}
        for action in self._actions:
            default = (
                action.default
                if action.default is not None
                else next(iter(action.choices or ()), None)
            )
            needed = default is None and (action.required or action.type is not None)
            found[action.dest] = Absent(f"the argument {action.dest}") if needed else default
        return argparse.Namespace(**found)


def _softmax(x: Any, axis: int | None = None) -> Any:
    return np.exp(x - _logsumexp(x, axis, keepdims=True))


def _logsumexp(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return np.logaddexp.reduce(x, axis=axis, keepdims=keepdims)


def _dummies(y: Any, *args: Any, **kwargs: Any) -> Any:
    return y if isinstance(y, Absent) else (np.reshape(y, (-1, 1)) == np.unique(y)).astype(int)


def _unshuffled(*arrays: Any, **options: Any) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays


def _sample(population: Any, k: int) -> list[Any]:
    """Our data set is small, so a sample of it may be all of it."""
    population = population if isinstance(population, range) else list(population)
    return random.sample(population, min(k, len(population)))


def _unsplit(*arrays: Any, **options: Any) -> list[Any]:
    return [array for array in arrays for _ in range(2)]


def _random() -> ModuleType:
    """NumPy's random numbers, where even an unseeded generator follows the global seed."""

    def seeded(make: Any) -> Any:
        return lambda seed=None: make(np.random.randint(2**31) if seed is None else seed)  # noqa: NPY002

    module = ModuleType("numpy.random")
    vars(module).update(vars(np.random))
    makers = ("seed", "default_rng", "RandomState")
    vars(module).update({name: seeded(getattr(np.random, name)) for name in makers})
    vars(module).update(permutation=_permutation)
    return module


def _permutation(items: Any) -> Any:
    """The order of the examples is ours to choose, and old NumPy took ragged pairs of them."""
    pairs = isinstance(items, list) and items and isinstance(items[0], list | tuple)
    return list(items) if pairs else np.random.permutation(items)  # noqa: NPY002


def _numpy() -> ModuleType:
    """NumPy without files, with the names that old versions had, and in double precision."""
    module = ModuleType("numpy")
    names = {name: value for name, value in vars(np).items() if name != "__path__"}
    double = dict.fromkeys(("float16", "float32", "float128", "longdouble"), np.float64)
    absent = {name: Absent(f"np.{name}") for name in f"{_FILES} {_SETTINGS}".split()}
    vars(module).update(names)
    vars(module).update(random=library("numpy.random"), **legacy.NUMPY, **double, **absent)
    vars(module).update(empty=np.zeros, empty_like=np.zeros_like)  # so that results repeat
    vars(module)["__all__"] = [*np.__all__, "mat", "asfarray"]
    return module


@cache
def library(name: str) -> Any:
    """Return the module that a submission gets for `import name`."""
    top = name.partition(".")[0]
    if name in ("numpy", "cupy", "pylab"):
        return _numpy() if name == "numpy" else Partial(name, vars(library("numpy")))
    if name == "math":
        return Partial(name, legacy.MATH)
    if name == "numpy.random":
        return _random()
    if top in ("ctypes", "signal"):
        return Fatal(name)
    if name == "time":
        return SimpleNamespace(**{**vars(time), "sleep": Absent(name), "clock": time.process_time})
    if name == "random":
        return Partial(name, {**vars(random), "sample": _sample})
    if top in _HARMLESS or top == "numpy":
        try:
            return importlib.import_module(name)
        except ImportError:
            return Absent(name)
    if top == "tqdm":
        bars = dict.fromkeys(("tqdm", "tqdm_notebook"), _Progress)
        return Partial(name, {**bars, "trange": lambda *args, **_: _Progress(range(*args))})
    supplied: dict[str, dict[str, Any]] = {
        "scipy": {"dot": np.dot, "exp": np.exp, "random": library("numpy.random")},
        "scipy.special": {
            "expit": lambda z: np.exp(-np.logaddexp(0, -z)),
            "softmax": _softmax,
            "logsumexp": _logsumexp,
            "xlogy": lambda x, y: x * np.log(y),
        },
        "scipy.stats": dict.fromkeys(("truncnorm", "norm", "uniform"), _Distribution()),
        "argparse": {"ArgumentParser": _Arguments, "Namespace": argparse.Namespace},
        "pandas": {"get_dummies": _dummies},
        "sklearn": {},
        "sklearn.preprocessing": {"LabelBinarizer": _OneHot},
        "sklearn.utils": {"shuffle": _unshuffled},
        "sklearn.model_selection": {"train_test_split": _unsplit},
        "six": {},
        "six.moves": {"range": range, "xrange": range, "zip": zip},
        "past": {},
        "past.builtins": {"xrange": range},
        "numba": dict.fromkeys(
            ("jit", "njit"), lambda f=None, **_: f if callable(f) else lambda g: g
        ),
        "sys": {"float_info": sys.float_info, "maxsize": sys.maxsize, "exit": Fatal("sys.exit()")},
        "os": {end: Fatal(f"os.{end}()") for end in ("_exit", "abort", "kill", "fork")},
    }
    return Partial(name, supplied[name]) if name in supplied else Absent(name)
