"""Every value that a right step would compute, and a way to know one in any layout or scale."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import refnn
from gradcheck import textbook
from gradcheck.audit.bind.bound import Bound, Translator
from gradcheck.audit.bind.chain import OWN, Layer, textbook_activations
from gradcheck.audit.bind.state import leaves
from gradcheck.subject import Array
from gradcheck.textbook import Model

_CURVES = ("sigmoid", "tanh", "relu", "softmax")
_BACKWARD = ("d", "bare", "step", "error")
VISITS = 12  # of a site that are looked at, besides its last
_ONE_BY_ONE = 40  # examples, at most, whose own values are listed


@dataclass(frozen=True)
class Match:
    """A value is `factor` times the true `name`: `dZ2`, `slope1`, `A0`, `loss`, ..."""

    name: str
    factor: float
    names: frozenset[str] = frozenset()  # with one example or one unit, several can be alike

    @property
    def is_backward(self) -> bool:
        """Whether it is an error, a gradient or a step."""
        return self.name.startswith(_BACKWARD)

    def unlabelled(self) -> "Match":
        """Return what it is if the labels played no part: where Y is 0, A is also A - Y."""
        names = frozenset(name for name in self.names if not name.startswith(_BACKWARD))
        if not names or names == self.names:
            return self
        name = min(sorted(names), key=_precedence) if self.is_backward else self.name
        return Match(name, self.factor, names)


def is_strange(layer: Layer) -> bool:
    """Tell whether a layer fits the textbook's family only by a stretch."""
    mask = layer.mask
    scaled = mask is not None and (bool(mask.all()) or np.array_equal(mask != 0, layer.Z <= 0))
    return scaled or not 0 < layer.leak < 1 or layer.activation == "tan"


def _marks(value: Array) -> tuple[float, float, float, float]:
    """Return two marks that scale, order and zeros leave alone, then the norm and the sum."""
    flat = value.ravel()
    norm, total, sizes = math.sqrt(flat @ flat), float(flat.sum()), np.abs(flat)
    if not norm:
        return 0.0, 0.0, norm, total
    return (float(sizes.sum()) + 0.37 * abs(total)) / norm, float(sizes.max()) / norm, norm, total


class Truths:
    """The true values of a network's step, on the parameters and the batch of its probe.

    `complete` says that they reach through the backward pass.
    """

    def __init__(self, network: Bound, models: Sequence[Model]) -> None:
        assert network.wiring is not None
        self.wiring, self.complete = network.wiring, bool(models)
        self._takes_logits = bool(models) and all(m.loss != "squared_error" for m in models)
        self.tolerance = 1e-8 + min(300 * network.guard, 2e-3)
        probe = self.wiring.probe
        self.m = m = self.wiring.batch[1].shape[1]
        named = [*self._forward(), *(pair for model in models for pair in _of(network, model))]
        named += [("parameter", value) for value in probe.values]
        if 1 < m <= _ONE_BY_ONE and max(probe.trial.visits.values(), default=0) >= m:
            named += [*_by_example(named, m)]
        rows = sorted((*_marks(value), name) for name, value in named if np.isfinite(value).all())
        self._rows, self._keys = rows, [row[0] for row in rows]
        self._named = named
        self._blanks = {value.size for _, value in named if not value.any()}
        n = len(self.wiring.batch[1])
        self.scales = [a / b for a in (1, 2, 0.5) for b in (1, m, m * n, n)]
        self.scales += [self.wiring.runner.options.get("rate", 1) * s for s in self.scales[:2]]
        counts = (*network.constants, self.wiring.runner.form.m)
        folded = {1.0, m, *(c**k for c in counts if 0 < c < 1e4 for k in (1, -1))}
        self._factors = np.array([*dict.fromkeys([*self.scales, m, 2 * m])])
        self._explained = np.outer(self._factors, sorted(folded)).ravel()
        self._numbers: tuple[Array, list[str]] | None = None

    def _forward(self) -> Iterator[tuple[str, Array]]:
        """Yield what each layer that was recognised might pass on, and a loss make of that."""
        (X, Y), chain = self.wiring.batch, self.wiring.chain
        yield from (("A0", X), ("A0", _with_ones(X)), ("Y", Y), ("Y", 1 - Y))
        theta = np.concatenate([value.ravel() for value in self.wiring.probe.values])
        layers = chain.layers if chain else ()
        squares = []
        for l, layer in enumerate(layers, start=1):
            b = layer.b.of(theta) if layer.b else np.zeros(1)
            subtracted = layer.b is not None and layer.b.sign < 0
            Z = layer.Z - 2 * b if subtracted else layer.Z
            for one in _curves(replace(layer, Z=Z)) if subtracted else ():
                yield f"A{l}:with its bias added", np.asarray(one.A)
            borrowed = layer.b and any(
                other.b and np.array_equal(other.b.index, layer.b.index)
                for other in layers[: l - 1]
            )
            yield from ((f"Z{l}", each) for each in (Z, layer.Z - b)[bool(borrowed) :])
            W = layer.W.of(theta)
            squares.append(np.sum(W**2))
            joined = [np.append(W, b)] * (layer.b is not None)
            yield from (("parameter", each) for each in (b, W, *joined))
            yield from (("part", each) for each in (np.exp(Z), np.exp(Z).sum(axis=0)))
            yield from (("part", each) for each in (Z.max(axis=0), np.log(np.exp(Z).sum(axis=0))))
            for shifted in (Z - Z.max(axis=0), Z - Z.max()):
                yield from (("part", each) for each in (shifted, np.exp(shifted)))
                yield "part", np.exp(shifted).sum(axis=0)
            yield from (
                ("part", each)
                for each in (
                    (Z > 0).astype(float),
                    (Z <= 0).astype(float),
                    np.exp(-Z),
                    1 + np.exp(-Z),
                )
            )
            open_ended = (
                layer.activation in (OWN, "identity") or layer.A is None or is_strange(layer)
            )
            open_ended |= l == len(layers) and not self.wiring.quality[0]
            for one in _curves(layer) if open_ended else (layer,):
                assert one.A is not None
                name = f"A{l}" + f":{one.activation}" * open_ended
                yield from ((name, each) for each in (one.A, _with_ones(one.A)))
                if one.mask is not None and one.activation in _CURVES:
                    [bare] = textbook_activations(one, [one.activation])
                    yield "part", np.asarray(bare.A)
                if open_ended and layer.A is not None and (above := layers[l : l + 1]):
                    shift = above[0].W.of(theta) @ (one.A - layer.A)
                    moved = replace(above[0], Z=above[0].Z + shift)
                    yield f"Z{l + 1}:{one.activation}", moved.Z
                    for then in _curves(moved):
                        yield f"A{l + 1}:after {one.activation}", np.asarray(then.A)
                if one.A.shape == Y.shape:
                    yield from _losses(one.A, Y)
                    yield from (("error", one.A - Y), ("part", Y * (one.A - Y)))
            if layer.activation == "identity" and Z.shape == Y.shape and not self._takes_logits:
                yield from _losses(Z, Y)
                yield "error", Z - Y
            if layer.mask is not None:
                yield "part", layer.mask
        for strength in {1.0, self.wiring.runner.options.get("penalty") or 1.0}:
            yield from (("loss", np.array(strength * each)) for each in (*squares, sum(squares)))

    def match(self, value: Any) -> Match | None:
        """Return the true value that `value` is a multiple of, or that it is a step along."""
        array = np.asarray(value, dtype=float)
        if array.size == 1:
            return self._number(array.item(), self._factors) or self._stepped(array.item())
        if not array.any():  # as behind the dead units of one example
            return Match("part", 1) if array.size in self._blanks else None
        if np.count_nonzero(array) == 1 and array.sum() != 1:  # it is a multiple of any such
            return self._number(array.sum(), self._factors)
        if found := self._array(array):
            return found
        for before in self.wiring.probe.values:
            if before.shape != array.shape:
                continue
            step = before - array
            single = np.count_nonzero(step) == 1
            found = self._number(step.sum(), self._explained) if single else self._array(step)
            if found and found.name[0] in "db":
                return replace(found, name=f"step {found.name}")
        return None

    def is_usual(self, match: Match) -> bool:
        """Tell whether a factor is one that a convention explains."""
        return any(abs(abs(match.factor) / scale - 1) < 1e-3 for scale in self.scales)

    def is_chance(self, match: Match) -> bool:
        """Tell whether a factor is none that the code's own numbers could have put there."""
        return not (np.abs(abs(match.factor) / self._explained - 1) < 3 * self.tolerance).any()

    def match_any(self, value: Any) -> Match | None:
        """Return a match for the first of the arrays in a value that has one."""
        return next(filter(None, (self.match(leaf) for _, _, leaf in leaves(value))), None)

    def _array(self, array: Array) -> Match | None:
        mark, peak, norm, total = _marks(array)
        if not mark > 0:
            return None
        first = bisect.bisect_left(self._keys, mark * (1 - self.tolerance))
        last = bisect.bisect_right(self._keys, mark * (1 + self.tolerance))
        found = [
            Match(name, math.copysign(norm / size, total * sum_ if abs(sum_) > 1e-9 * size else 1))
            for _, top, size, sum_, name in self._rows[first:last]
            if abs(top - peak) <= 3 * self.tolerance * peak
        ]
        best = min(
            found,
            key=lambda match: (abs(match.factor - 1) > 1e-6, _precedence(match.name)),
            default=None,
        )
        return best and replace(best, names=frozenset(match.name for match in found))

    def _stepped(self, value: float) -> Match | None:
        """Return the step that gave one entry of a parameter this value, if it was a true one."""
        probe = self.wiring.probe
        for before, after in zip(probe.values, probe.trial.after or (), strict=False):
            if before.shape == after.shape and (at := after == value).any():
                step = before - after
                found = self._number(step[at][0], self._explained) or self._array(step)
                if found and found.name[0] in "db":
                    return replace(found, name=f"step {found.name}")
        return None

    def _number(self, value: float, factors: Array) -> Match | None:
        if self._numbers is None:
            small = [(name, np.ravel(v)[:2000]) for name, v in self._named]
            numbers = np.abs(np.concatenate([v for _, v in small]))
            names, order = [name for name, v in small for _ in v], np.argsort(numbers)
            self._numbers = numbers[order], [names[i] for i in order]
        numbers, names = self._numbers
        if not math.isfinite(value) or value == round(value):
            return None
        wanted = abs(value) / factors
        at = np.minimum(numbers.searchsorted(wanted * (1 - 1e-8)), len(numbers) - 1)
        for i in np.flatnonzero(np.abs(numbers[at] - wanted) <= 1e-8 * wanted)[:1]:
            alike = names[at[i] : numbers.searchsorted(wanted[i] * (1 + 1e-8))]
            return Match(min(alike, key=_precedence), float(factors[i]), frozenset(alike))
        return None


def _precedence(name: str) -> tuple[bool, bool, bool]:
    """Of the names of one value, a gradient's says most."""
    return name[0] not in "db", name == "part", name[0] not in "AZ"


def _curves(layer: Layer) -> Iterator[Layer]:
    yield from textbook_activations(layer, _CURVES)
    for leak in (0.01, 0.1):
        yield replace(layer, A=np.maximum(layer.Z, leak * layer.Z), activation="leaky_relu")


def _with_ones(A: Array) -> Array:
    return np.vstack([A, np.ones_like(A[:1])])


def _losses(A: Array, Y: Array) -> Iterator[tuple[str, Array]]:
    """Yield the pieces of the textbook's losses. Those of a whole loss carry its name too."""
    yes, no = Y * np.log(A), (1 - Y) * np.log(1 - A)
    pieces = [np.log(A), np.log(1 - A), np.exp(yes + no), *[(Y * A).sum(axis=0)] * (len(Y) > 1)]
    yield from (("loss", each) for each in pieces)
    whole = {"loss:binary_cross_entropy": yes + no, "loss:squared_error": (A - Y) ** 2}
    named = ("loss", yes), ("loss", no), *whole.items()
    for name, terms in named:
        sums = terms.sum(axis=0), terms.sum(axis=1), terms.sum(keepdims=True)
        yield from ((name, each) for each in (terms, *sums))


def _of(network: Bound, model: Model) -> Iterator[tuple[str, Array]]:
    """Yield the values of a model's backward pass, scaled as for a mean loss."""
    assert network.wiring is not None
    wiring, masks = network.wiring, network.masks
    params, (X, Y) = Translator(wiring).named(list(wiring.probe.values)), wiring.batch
    cache, L = textbook.forward(model, params, X, masks), len(model.activations)
    yield f"loss:{model.loss}", np.array(textbook.cost(model, params, X, Y, masks))
    scale = model.scale
    plain = replace(model, scale=1.0, lambd=0.0, bias_lambd=0.0)
    full = replace(plain, lambd=model.lambd / scale, bias_lambd=model.bias_lambd / scale)
    for each in dict.fromkeys((full, plain)):
        grads = textbook.gradients(each, params, X, Y, masks)
        # Without its penalty a gradient is a step on the way, and not the end.
        prefix = "" if each is full or each == full else "bare "
        yield from ((prefix * (name[1] in "Wb") + name, value) for name, value in grads.items())
        joined = [
            np.append(grads[f"dW{l}"], grads.get(f"db{l}", [])) for l in range(1, L + 1)
        ]  # a bias column, and a flat vector
        yield from ((f"{prefix}dW{l}", value) for l, value in enumerate(joined, start=1))
        yield f"{prefix}dW", np.concatenate(joined)
    for l, name in enumerate(model.activations, start=1):
        dZ, W = grads[f"dZ{l}"], params[f"W{l}"]
        yield f"A{l}", cache[f"A{l}"]
        yield f"dA{l - 1}", W.T @ dZ
        if name in refnn.ACTIVATIONS:
            yield f"slope{l}", model.network.activation(name).slope(cache[f"Z{l}"])
        if np.size(b := params.get(f"b{l}", ())) == len(W):
            # The bias may be a unit that is always 1, with an error that is then thrown away.
            yield f"dA{l - 1}", (dA := np.column_stack([W, b]).T @ dZ)
            if l > 1 and (below := model.activations[l - 2]) in refnn.ACTIVATIONS:
                Z = _with_ones(cache[f"Z{l - 1}"])
                slope = model.network.activation(below).slope(Z)
                yield from (("part", Z), (f"slope{l - 1}", slope), (f"dZ{l - 1}", dA * slope))


def _by_example(named: list[tuple[str, Array]], m: int) -> Iterator[tuple[str, Array]]:
    """Yield each example's own values, for code that takes them one at a time."""
    tables = [(name, value) for name, value in named if value.ndim == 2 and value.shape[1] == m]
    yield from ((name, one) for name, value in tables if len(value) > 1 for one in value.T)
    for name, dZ in (pair for pair in tables if pair[0].startswith("dZ")):
        l = int(name[2:])
        for A in [value for other, value in tables if other == f"A{l - 1}"][:2]:
            each = dZ.T[:, :, None] * A.T[:, None, :]
            yield from ((f"dW{l}", one) for one in each)
            yield from (("part", total) for total in each.cumsum(axis=0)[1:VISITS])
        yield from (("part", total) for total in dZ.T.cumsum(axis=0)[1:VISITS])
