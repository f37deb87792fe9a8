"""The costs whose gradient a network might be computing, each with its true gradient."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import refnn
from gradcheck import textbook
from gradcheck.audit.bind.bound import Bound, CostFunction, OwnCost
from gradcheck.cases import Case, copied
from gradcheck.subject import Array, Params
from gradcheck.textbook import Model

_SAMPLED = 10  # entries of each array that are differenced where no model gives them all
_STEP = 2e-6  # on parameters of order 1: truncation 1e-12, rounding 1e-10


@dataclass(frozen=True, eq=False)
class Objective:
    """A cost as a function of the parameters: the author's `own`, or a textbook loss."""

    function: Callable[[Params, Array, Array], float]
    model: Model | None
    loss: str | None
    own: OwnCost | None = None

    def truth(self, network: Bound, case: Case) -> Params:
        """Return the true gradient under the parameters' names. An entry not measured is NaN."""
        if self.model:
            exact = textbook.gradients(self.model, case.params, case.X, case.Y, network.masks)
            return {name: exact[f"d{name}"] for name in case.params}
        rng, truth = np.random.default_rng(case.seed), {}
        for name, value in case.params.items():
            truth[name] = np.full(value.shape, np.nan)
            # The first entry may be a bias, which a penalty spares.
            for entry in [0, *1 + rng.permutation(value.size - 1)[: _SAMPLED - 1]]:
                costs = []
                for step in (_STEP, -_STEP):
                    moved = value.copy()
                    moved.flat[entry] += step
                    costs.append(self.function(case.params | {name: moved}, case.X, case.Y))
                truth[name].flat[entry] = (costs[0] - costs[1]) / (2 * _STEP)
        return truth


def own_objectives(network: Bound, case: Case) -> Iterator[Objective]:
    """Yield the author's costs, each matched to a textbook model if one fits."""
    for own in network.costs:

        def function(params: Params, X: Array, Y: Array, own: OwnCost = own) -> float:
            return float(np.sum(own.function(copied(params), X.copy(), Y.copy())))

        layers = network.layers
        model = layers and textbook.fit_cost(function, case, *layers, network.masks)
        loss = model.loss if model else None
        if model and network.wiring and model.epsilon > 2 * network.guard + 1e-7:
            model = None  # an epsilon that the code does not have has soaked up some misfit
        if (
            model
            and (model.lambd or model.bias_lambd)
            and not _penalises_all(function, model, network, case)
        ):
            model = None
        yield Objective(function, model, loss, own)


def _penalises_all(function: CostFunction, model: Model, network: Bound, case: Case) -> bool:
    """The fit scales all weights alike, so it cannot see a penalty that spares some of them."""
    rng = np.random.default_rng(case.seed)
    params = {name: value * rng.uniform(0, 1, value.shape) for name, value in case.params.items()}
    first = next(iter(params))
    params[first] = params[first] / 2
    theirs = function(params, case.X, case.Y)
    ours = textbook.cost(model, params, case.X, case.Y, network.masks)
    rounded = next((10.0**-d for d in range(2, 9) if theirs == round(theirs, d)), 0.0)
    return bool(abs(theirs - ours) <= rounded + (1e-9 + 50 * model.epsilon) * abs(ours))


def textbook_objectives(network: Bound, case: Case) -> Iterator[Objective]:
    """Yield each textbook loss that is defined on the network's output, the likeliest first."""
    located = network.wiring is None or bool(network.wiring.output and network.wiring.output.places)
    if not located and not network.layers:
        return

    def output(params: Params, X: Array) -> Array:
        if located:
            return np.reshape(network.subject.forward(copied(params), X.copy()), case.Y.shape)
        assert network.layers is not None
        model = Model(network.layers[0], leak=network.layers[1])
        return textbook.forward(model, params, X, network.masks)[f"A{len(model.activations)}"]

    A = output(case.params, case.X)
    binary, categorical, squared = refnn.LOSSES
    losses = [squared]
    bounded = not network.layers or network.layers[0][-1] in ("sigmoid", "softmax")
    if bounded and ((A > 0) & (A < 1)).all():
        sums_to_one = len(A) > 1 and np.allclose(A.sum(axis=0), 1)
        losses = [categorical, squared, binary] if sums_to_one else [binary, squared]
    for loss in losses:

        def function(params: Params, X: Array, Y: Array, loss: str = loss) -> float:
            A = output(params, X)
            if loss != squared and not ((A > 0) & (A < 1)).all():
                return np.nan
            return float(refnn.losses.total_loss(loss, "identity", A, A, Y) / Y.shape[1])

        layers = network.layers
        yield Objective(function, layers and Model(layers[0], loss, layers[1]), loss)
