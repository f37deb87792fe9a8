"""Mutate refnn with cosmic-ray, and count what the checks and the catalogue kill.

Writes reports/mutants.md. No unit test takes part.
"""

import ast
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from functools import cache
from itertools import product
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np
from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code

import refnn
from gradcheck import check, subject, textbook
from gradcheck.cases import Case, draw
from gradcheck.compare import against_jax
from gradcheck.properties import CATALOGUE, claims

ROOT = Path(__file__).parents[1]
ORDER = ("arrays", "activations", "losses", "initialisers", "network", "training", "__init__")
SOURCES = {name: (ROOT / "refnn" / f"{name}.py").read_text(encoding="utf-8") for name in ORDER}
NETWORKS = [
    refnn.Network(("relu", "tanh", "sigmoid"), lambd=0.7),
    refnn.Network(("leaky_relu", "softmax"), "categorical_cross_entropy", leak=0.2),
    refnn.Network(("sigmoid", "tan", "identity"), "squared_error", lambd=0.3),
    refnn.Network(("tanh", "softmax")),
    refnn.Network(("identity", "softmax"), "squared_error"),
    refnn.Network(("sigmoid",), "categorical_cross_entropy"),
    refnn.Network(("sigmoid", "sigmoid"), "squared_error"),
    refnn.Network(("sigmoid",)),
]


def mutants() -> Iterator[tuple[str, int, str, str]]:
    """Yield (module, line number, new line, new source) for all of cosmic-ray's operators."""
    kinds = [plugins.get_operator(name) for name in plugins.operator_names()]
    for name, source in SOURCES.items():
        nodes, lines = list(ast_nodes(get_ast(source))), source.splitlines()
        for operator in (kind() for kind in kinds if not kind.arguments()):
            places = sum(len(list(operator.mutation_positions(node))) for node in nodes)
            for occurrence in range(places):
                mutated = mutate_code(source, operator, occurrence)
                pairs = enumerate(zip(lines, mutated.splitlines(), strict=False), start=1)
                number, line = next(((n, new) for n, (old, new) in pairs if old != new), (0, ""))
                yield name, number, line.strip(), mutated


@cache
def _compiled(source: str):
    return compile(ast.parse(source), "mutant", "exec")


@contextmanager
def installed(sources: dict[str, str]) -> Iterator[ModuleType]:
    """Build a second refnn from source, and make it the one that is put to the test."""
    names = {name: f"refnn.{name}".removesuffix(".__init__") for name in ORDER}
    modules = {full: ModuleType(full) for full in names.values()}
    real = {full: sys.modules[full] for full in modules}
    sys.modules.update(modules)
    try:
        for name, full in names.items():
            exec(_compiled(sources[name]), vars(modules[full]))  # noqa: S102
    finally:
        sys.modules.update(real)
    with (
        patch.object(subject, "refnn", modules["refnn"]),
        patch.object(claims, "refnn", modules["refnn"]),
    ):
        yield modules["refnn"]


def _trials(seed: int) -> list[tuple[refnn.Network, Case]]:
    shapes = [((4, 5, 3, 3), 6), ((3, 3, 3, 3), 3), ((2, 1, 2, 1), 1)]
    return [
        (net, draw(subject.reference(net), (*sizes[: len(net.activations)], sizes[-1]), m, seed))
        for (sizes, m), net in product(shapes, NETWORKS)
    ]


def _masks(case: Case) -> list[np.ndarray]:
    rng = np.random.default_rng(case.seed)
    return [(rng.random((n, case.m)) < 0.8) / 0.8 for n in case.sizes[1:-1]]


OBSERVED, JUDGED = _trials(seed=1), _trials(seed=2)


def behaviour(mutant: ModuleType) -> np.ndarray:
    """Return every number that the public functions give on valid input, saturated or not."""
    seen = [mutant.unroll(np.arange(24.0).reshape(3, 2, 4))]
    for name in mutant.INITIALISERS:
        seen += mutant.initialise((3, 4, 2), name, seed=1).values()
    for g in mutant.ACTIVATIONS.values():
        seen += [f(np.linspace(-3, 3, 13)) for f in g]
    for net, case in OBSERVED:
        network = mutant.Network(*astuple(net))
        last = f"b{len(net.activations)}"
        far = case.params | {last: 1000 * np.sign(case.params[last])}
        for params, masks in ((case.params, ()), (case.params, _masks(case)), (far, ())):
            AL, values = mutant.forward(network, params, case.X, masks)
            seen += [AL, mutant.cost(network, params, values, case.Y)]
            seen += mutant.backward(network, params, values, case.Y).values()
        seen.append(mutant.predict(network, case.params, case.X))
    for (net, case), alpha in zip(OBSERVED, (0.0, 0.1, 0.1, 30.0), strict=False):
        network = mutant.Network(*astuple(net))
        params, costs = mutant.descend(network, *case.arguments(), alpha=alpha, steps=3)
        seen += [*params.values(), costs]
    return np.concatenate([np.ravel(each) for each in seen])


def killer(mutant: ModuleType) -> str | None:
    """Return the first check, property or true statement that the mutant fails."""
    for net, case in JUDGED:
        network = mutant.Network(*astuple(net))
        if not _passes_the_checks(mutant, network, case):
            return "the checks"
    for (net, case), law in product(JUDGED[: len(NETWORKS)], CATALOGUE.values()):
        if law(subject.reference(mutant.Network(*astuple(net))), case).status == "violated":
            return "the properties"
    for claim in (claim for claim in claims.CLAIMS if claim.true):
        if claims.refute(claim, examples=15):
            return "the true statements"
    return None


def _passes_the_checks(mutant: ModuleType, network: refnn.Network, case: Case) -> bool:
    """dW and db match JAX. Under dropout, they and dA0 match finite differences."""
    model = textbook.Model(network.activations, network.loss, network.leak, lambd=network.lambd)
    claimed = subject.reference(network).gradients(*case.arguments())
    if any(score.verdict == "fail" for score in against_jax(claimed, model, case)[1].values()):
        return False

    def run(function, x):
        params = {name: x[name] for name in case.params}
        values = mutant.forward(network, params, x["A0"], _masks(case))[1]
        return function(network, params, values, case.Y)

    def gradients(x):
        grads = run(mutant.backward, x)
        return {name: grads[f"d{name}"] / (case.m if name == "A0" else 1) for name in x}

    x = case.params | {"A0": case.X}
    return check(lambda x: run(mutant.cost, x), gradients, x).verdict != "fail"


def judge(sources: dict[str, str], original: np.ndarray) -> tuple[str, str | None]:
    """Return how a mutant differs from refnn, and what kills it."""
    kind = "raise on valid input"
    try:
        with installed(sources) as mutant:
            try:
                seen = behaviour(mutant)
                same = seen.shape == original.shape and np.allclose(seen, original, 1e-9, 1e-13)
                kind = "change no number" if same else "change a number"
            except Exception:  # noqa: BLE001, S110 - `kind` already says so
                pass
            return kind, None if kind == "change no number" else killer(mutant)
    except Exception:  # noqa: BLE001 - a mutant may raise anything
        return kind, "an exception"


def main() -> None:
    """Write the report."""
    warnings.simplefilter("ignore")
    with installed(SOURCES) as unchanged:
        original = behaviour(unchanged)
        assert killer(unchanged) is None, "refnn itself must survive"
    results = [(*place, *judge(SOURCES | {place[0]: new}, original)) for *place, new in mutants()]
    lines = [
        "# Mutants of refnn",
        "",
        f"Written by `python -m benchmarks.mutants`, from cosmic-ray's {len(results)} mutants.",
        "",
        "A mutant changes a number if any public function gives another result on a fixed set of",
        "valid inputs. It is then judged on other inputs: by the checks (JAX and differences),",
        "the properties on seeded cases, and the catalogue's true statements under Hypothesis.",
        "Only the network under test is mutated; the judge keeps its own refnn. No unit test",
        "takes part.",
        "",
        "| Mutants that | Count | Killed | First killed by |",
        "|---|---|---|---|",
    ]
    shares = {}
    for kind in ("change a number", "raise on valid input", "change no number"):
        killers = Counter(found for *_, how, found in results if how == kind)
        count, by = killers.total(), ", ".join(f"{k} {n}" for k, n in killers.most_common() if k)
        shares[kind] = 1 - killers[None] / count
        share = f"{shares[kind]:.1%}" if by else "not judged"
        lines.append(f"| {kind} | {count} | {share} | {by} |")
    met = "met" if shares["change a number"] >= 0.95 else "**missed**"
    lines += ["", f"Target: kill 95% of those that change a number: {met}.", "", "## Survivors", ""]
    lines += [
        f"- `{name}.py:{number}` `{line}`"
        for name, number, line, kind, found in results
        if kind != "change no number" and found is None
    ]
    (ROOT / "reports" / "mutants.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
