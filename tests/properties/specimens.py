"""A hand-written network as text, so that a test can plant a fault or an oddity by editing it."""

# One line for each specimen keeps the tables readable.
# ruff: noqa: E501

import numpy as np

from gradcheck.subject import Subject, course_shapes

SOURCE = """
def sigmoid(Z): return 1 / (1 + np.exp(-Z))
def sigmoid_slope(Z): return sigmoid(Z) * (1 - sigmoid(Z))
def tanh(Z): return np.tanh(Z)
def tanh_slope(Z): return 1 - tanh(Z) ** 2
def softmax(Z): return np.exp(Z) / np.exp(Z).sum(axis=0, keepdims=True)
def unroll(images): return images.reshape(len(images), -1).T
g, slope, out = tanh, tanh_slope, sigmoid
state = {}

def initialise(sizes):
    rng, p = np.random.default_rng(1), {}
    for l in range(1, len(sizes)):
        p[f"W{l}"] = rng.normal(size=(sizes[l], sizes[l - 1])) * 0.1
        p[f"b{l}"] = np.zeros((sizes[l], 1))
    return p

def run(p, X):
    L = sum(name[0] == "W" for name in p)
    A, Z = [X], [None]
    for l in range(1, L + 1):
        Z.append(p[f"W{l}"] @ A[-1] + p[f"b{l}"])
        A.append(out(Z[l]) if l == L else g(Z[l]))
    return A, Z, L

def forward(p, X): return run(p, X)[0][-1]

def cost(p, X, Y, lambd=0):
    AL, m = forward(p, X), X.shape[1]
    J = -np.sum(Y * np.log(AL) + (1 - Y) * np.log(1 - AL)) / m
    J += lambd / (2 * m) * sum(np.sum(p[k] ** 2) for k in p if k[0] == "W")
    return J

def gradients(p, X, Y, lambd=0):
    A, Z, L = run(p, X)
    m, grads = Y.shape[1], {}
    dZ = A[L] - Y
    for l in range(L, 0, -1):
        grads[f"dW{l}"] = (dZ @ A[l - 1].T + lambd * p[f"W{l}"]) / m
        grads[f"db{l}"] = dZ.sum(axis=1, keepdims=True) / m
        if l > 1:
            dZ = p[f"W{l}"].T @ dZ * slope(Z[l - 1])
    return grads

def step(p, X, Y):
    grads = gradients(p, X, Y)
    return {k: p[k] - 0.1 * grads["d" + k] for k in p}
"""

Edit = tuple[str, str]
LOSS = "-np.sum(Y * np.log(AL) + (1 - Y) * np.log(1 - AL)) / m"
STEP = 'p[k] - 0.1 * grads["d" + k]'
DB = "dZ.sum(axis=1, keepdims=True) / m"
INIT = "rng.normal(size=(sizes[l], sizes[l - 1])) * 0.1"
LAYERS = "tanh, tanh_slope, sigmoid"
AFFINE = 'p[f"W{l}"] @ A[-1] + p[f"b{l}"]'
SOFTMAX = [(LAYERS, "tanh, tanh_slope, softmax"), (LOSS, "-np.sum(Y * np.log(AL)) / m")]
LINEAR = [(LAYERS, "np.copy, np.ones_like, np.copy"), (LOSS, "np.sum((AL - Y) ** 2) / (2 * m)")]
RELU = (LAYERS, "lambda Z: np.maximum(Z, 0), lambda Z: Z > 0, sigmoid")
SIGMOIDS = (LAYERS, "sigmoid, sigmoid_slope, sigmoid")
SUMMED = [("forward(p, X), X.shape[1]", "forward(p, X), 1"), ("Y.shape[1], {}", "1, {}")]
PENALISED = ("lambd=0", "lambd=0.7")


def specimen(*edits: Edit, **fields) -> Subject:
    """Return the network with each (old, new) replaced, and these fields of Subject."""
    source = SOURCE
    for old, new in edits:
        assert old in source, old
        source = source.replace(old, new)
    code = {"np": np}
    exec(source, code)  # noqa: S102
    shared = {"forward": code["forward"], "activations": {}}
    for name in ("sigmoid", "tanh"):
        shared["activations"][name] = code[name], code[f"{name}_slope"]
    penalised = Subject(
        forward=code["forward"],
        cost=lambda *arguments: code["cost"](*arguments, lambd=0.3),
        gradients=lambda *arguments: code["gradients"](*arguments, lambd=0.3),
        step=code["step"],
    )
    parts = {name: code[name] for name in ("cost", "gradients", "step", "initialise", "unroll")}
    return Subject(**{**shared, **parts, "options": {"lambd=0.3": penalised}, **fields})


def _biases(shape):
    def shapes(sizes):
        found = {k: v if k[0] == "W" else shape(v[0]) for k, v in course_shapes(sizes).items()}
        return {k: v for k, v in found.items() if v is not None}

    return shapes


def _with_dropout(seed: str) -> list[Edit]:
    mask = f"(np.random.default_rng({seed}).random(Z[l].shape) < 0.7) / 0.7"
    return [
        ("else g(Z[l]))", f"else g(Z[l]) * state.setdefault(l, {mask}))"),
        ("    A, Z = [X], [None]", "    A, Z = [X], [None]; state.clear()"),
        ("slope(Z[l - 1])", "slope(Z[l - 1]) * state[l - 1]"),
    ]


def _guarded(epsilon: str) -> Edit:
    return LOSS, f"-np.sum(Y * np.log(AL + {epsilon}) + (1 - Y) * np.log(1 - AL + {epsilon})) / m"


_RESIDUAL = "else g(Z[l]) + (A[-1] if len(A[-1]) == len(Z[l]) else 0))"
_RESIDUAL_BACK = """dA = p[f"W{l}"].T @ dZ + (dA if l < L and len(dZ) == len(A[l - 1]) else 0)
            dZ = dA * slope(Z[l - 1])"""
_NORM = "np.sqrt(sum(np.sum(v**2) for v in grads.values()))"
_ELU = "lambda Z: np.where(Z > 0, Z, np.expm1(Z)), lambda Z: np.where(Z > 0, 1, np.exp(Z)), sigmoid"

RIGHT = {
    "plain": specimen(),
    "relu": specimen(RELU),
    "softmax": specimen(*SOFTMAX, labels="one-hot"),
    "linear": specimen(*LINEAR, labels="real"),
    "summed": specimen(*SUMMED),
    "penalised": specimen(PENALISED),
    "penalty without m": specimen(("(2 * m) *", "2 *"), ("lambd * p", "lambd * m * p"), PENALISED),
    "epsilon 1e-8": specimen(_guarded("1e-8")),
    "epsilon 1e-4": specimen(_guarded("1e-4"), PENALISED),
    "clipped": specimen(("= forward(p, X),", "= np.clip(forward(p, X), 1e-7, 1 - 1e-7),")),
    "rounded": specimen(("return J", "return round(J, 4)")),
    "cost of shape (1, 1)": specimen(("return J", "return np.full((1, 1), J)")),
    "float32": specimen(
        ("    A, Z = [X]", "    p = {k: np.float32(v) for k, v in p.items()}\n    A, Z = [np.float32(X)]"),
        ("    AL, m =", "    Y = np.float32(Y)\n    AL, m ="),
        ("J += lambd", "J = np.float32(J)\n    if lambd: J += lambd"),
        ("    return grads", "    return {k: np.float32(v) for k, v in grads.items()}"),
    ),
    "root mean square": specimen(
        *LINEAR,
        ("np.sum((AL - Y) ** 2) / (2 * m)", "np.sqrt(np.sum((AL - Y) ** 2) / m)"),
        ("dZ = A[L] - Y", "dZ = (A[L] - Y) / cost(p, X, Y)"),
        labels="real",
    ),
    "absolute error": specimen(
        *LINEAR,
        ("np.sum((AL - Y) ** 2) / (2 * m)", "np.sum(abs(AL - Y)) / m"),
        ("dZ = A[L] - Y", "dZ = np.sign(A[L] - Y)"),
        labels="real",
    ),
    "ascent on the likelihood": specimen(
        ("J = -np.sum", "J = np.sum"), ("A[L] - Y", "Y - A[L]"), ("p[k] - 0.1", "p[k] + 0.1")
    ),
    "no cost": specimen(cost=None),
    "no biases": specimen((' + p[f"b{l}"]', ""), RELU, shapes=_biases(lambda _: None)),
    "flat biases": specimen((' + p[f"b{l}"]', ' + p[f"b{l}"][:, None]'), (DB, "dZ.sum(axis=1) / m"), shapes=_biases(lambda n: (n,))),
    "scalar biases": specimen((DB, "dZ.sum() / m"), ("np.zeros((sizes[l], 1))", "0.0"), shapes=_biases(lambda _: ())),
    "unused parameter": specimen(
        ("    return grads", '    return grads | {"dspare": np.zeros(3)}'),
        shapes=lambda sizes: course_shapes(sizes) | {"spare": (3,)},
        initialise=None,
    ),
    "fixed sizes and m": specimen(
        ("X.shape[1]", "4"), ("Y.shape[1]", "4"), sizes=(3, 2, 1), examples=4
    ),
    "own activation": specimen((LAYERS, _ELU)),
    "scaled tanh": specimen(
        ("np.tanh(Z)", "1.7159 * np.tanh(2 * Z / 3)"),
        ("1 - tanh(Z) ** 2", "1.7159 * 2 / 3 / np.cosh(2 * Z / 3) ** 2"),
    ),
    "scaled inputs": specimen(("[X], [None]", "[X / 4], [None]")),
    "centred batch": specimen(("[X], [None]", "[X - X.mean(axis=1, keepdims=True)], [None]")),
    "residual": specimen(("else g(Z[l]))", _RESIDUAL), ('dZ = p[f"W{l}"].T @ dZ * slope(Z[l - 1])', _RESIDUAL_BACK)),
    "seeded dropout": specimen(*_with_dropout("1")),
    "overwrites its arguments": specimen(("dZ = A[L] - Y", "Y -= A[L]; dZ = -Y")),
    "np.matrix": specimen(("    return grads", "    return {k: v.view(np.matrix) for k, v in grads.items()}")),
    "weight decay": specimen((STEP, '0.9 * p[k] - 0.01 * grads["d" + k]')),
    "L1 decay": specimen((STEP, STEP + " - 0.02 * np.sign(p[k])")),
    "clipped entries": specimen((STEP, 'p[k] - np.clip(grads["d" + k], -0.05, 0.05)')),
    "clipped norm": specimen((STEP, f'0.99 * p[k] - grads["d" + k] / max(1, 20 * {_NORM})')),
    "first step of Adam": specimen((STEP, 'p[k] - 0.01 * grads["d" + k] / (abs(grads["d" + k]) + 1e-8)')),
    "momentum": specimen(
        (STEP, 'p[k] - (state.update({(k, p[k].shape): 0.9 * state.get((k, p[k].shape), 0) + grads["d" + k]}) or state[k, p[k].shape])')
    ),
    "a rate for each parameter": specimen(("0.1 * grads", "(0.1 if k[0] == 'W' else 0.003) * grads")),
    "one example at a time": specimen(
        ("def step(p, X, Y):", "def step(p, X, Y):\n    for i in range(X.shape[1]): p = one(p, X[:, [i]], Y[:, [i]])\n    return p\ndef one(p, X, Y):"),
    ),
    "only the last layer starts at zero": specimen((INIT, INIT + " * (l < len(sizes) - 1)")),
    "only the first layer starts at zero": specimen((INIT, INIT + " * (l > 1)")),
}  # fmt: skip

_FIRST_BIAS = 'p["b1" if len(p["b1"]) == len(p[f"b{l}"]) else f"b{l}"]'
_ROW_BIAS = 'p[f"W{l}"] @ A[-1] + p[f"b{l}"].T'
_SQUARE_T = '(lambda W: W.T if len(W) == len(W.T) else W)(p[f"W{l}"]) @ A[-1]'
_BY_UNIT = ("slope(Z[l - 1])", "slope(Z[l - 1]) * np.arange(1, len(Z[l - 1]) + 1)[:, None]")
_LAST_EXAMPLE = ("slope(Z[l - 1])", "slope(Z[l - 1][:, -1:])")
_NEGATED = ("A[L] - Y", "Y - A[L]")
_WRONG_AXIS = specimen(*SOFTMAX, ("sum(axis=0", "sum(axis=1"), labels="one-hot")
_TABLE = specimen(("    AL, m =", "    Y = Y.T\n    AL, m ="), outputs=1)

# (the property that must catch it, the fault, the faulty network)
PLANTED = [
    ("every_accepted_shape_runs", "bias as a row", specimen((AFFINE, _ROW_BIAS))),
    ("output_has_a_column_for_each_example", "transposed", specimen(("[0][-1]", "[0][-1].T"))),
    ("gradients_are_shaped_like_parameters", "db over axis 0", specimen((DB, "dZ.sum(axis=0) / m"))),
    ("initialiser_gives_each_layer_its_shapes", "transposed", specimen((INIT, INIT.replace("])) *", "])).T *")))),
    ("images_unroll_to_columns", "reshape alone", specimen(("(len(images), -1).T", "(-1, len(images))"))),
    ("bias_is_tiled_across_examples", "bias on one example", specimen((AFFINE, AFFINE + " * (np.arange(X.shape[1]) == 0)"))),
    ("bias_gradient_sums_over_examples", "db over all axes", specimen((DB, "np.full((len(dZ), 1), dZ.sum() / m)"))),
    ("each_layer_adds_its_own_bias", "b1 in layer 2", specimen((' + p[f"b{l}"]', f" + {_FIRST_BIAS}"))),
    ("softmax_sums_over_units", "wrong axis", _WRONG_AXIS),
    ("softmax_sums_over_units", "no axis", specimen(*SOFTMAX, ("sum(axis=0, keepdims=True)", "sum()"), labels="one-hot")),
    ("cost_pairs_each_label_with_its_example", "(m, m) table", _TABLE),
    ("forward_equals_a_loop_over_examples", "wrong axis", _WRONG_AXIS),
    ("forward_equals_a_loop_over_units", "square W transposed", specimen(('p[f"W{l}"] @ A[-1]', _SQUARE_T))),
    ("batch_gradient_is_the_examples_mean_or_sum", "last example's cache", specimen(_LAST_EXAMPLE)),
    ("gradients_repeat", "total never cleared", specimen(("    return grads", "    for k, v in grads.items(): grads[k] = state[k, v.shape] = state.get((k, v.shape), 0) + v\n    return grads"))),
    ("order_of_examples_leaves_the_cost", "last example's loss", specimen(("    AL, m =", "    X, Y = X[:, -1:], Y[:, -1:]\n    AL, m ="))),
    ("order_of_examples_leaves_the_gradients", "last example's cache", specimen(_LAST_EXAMPLE)),
    ("duplicating_examples_keeps_or_doubles_the_cost", "1/m twice", specimen((LOSS, LOSS + " / m"))),
    ("duplicating_examples_keeps_or_doubles_the_gradients", "db summed", specimen((DB, "dZ.sum(axis=1, keepdims=True)"))),
    ("m_counts_examples_not_features", "in cost and gradient", specimen(("X.shape[1]", "X.shape[0]"), ("Y.shape[1]", "X.shape[0]"), PENALISED)),
    ("each_slope_is_its_activations_derivative", "a(1 - a)^2", specimen(("1 - tanh(Z) ** 2", "tanh(Z) * (1 - tanh(Z)) ** 2"))),
    ("slopes_follow_the_course", "z for a", specimen(("1 - tanh(Z) ** 2", "1 - Z**2"))),
    ("activations_have_the_form_of_their_names", "1/1 + e^-z", specimen(("1 / (1 + np.exp(-Z))", "1 / 1 + np.exp(-Z)"))),
    ("activations_have_the_form_of_their_names", "tanh without brackets", specimen(("np.tanh(Z)", "np.exp(Z) - np.exp(-Z) / (np.exp(Z) + np.exp(-Z))"))),
    ("tanh_is_a_stretched_sigmoid", "a clip for tanh", specimen(("np.tanh(Z)", "np.clip(Z, -1, 1)"))),
    ("loss_slopes_follow_the_course", "slope applied twice", specimen(("dZ = A[L] - Y", "dZ = (A[L] - Y) * sigmoid_slope(Z[L])"))),
    ("output_error_is_a_minus_y", "y - a", specimen(_NEGATED)),
    ("regression_has_a_closed_form", "dW summed", specimen(('p[f"W{l}"]) / m', 'p[f"W{l}"])'))),
    ("chain_rule_links_weights_and_biases", "Z for A", specimen(("dZ @ A[l - 1].T", "dZ @ (Z[l - 1] if l > 1 else X).T"))),
    ("units_stay_identical_from_zeros", "index as a factor", specimen(SIGMOIDS, _BY_UNIT)),
    ("twin_units_stay_twins", "index as a factor", specimen(_BY_UNIT)),
    ("permuting_units_permutes_the_gradients", "first unit's slope", specimen(("slope(Z[l - 1])", "slope(Z[l - 1][:1])"))),
    ("initialiser_breaks_symmetry", "zeros", specimen((INIT, INIT + " * 0"))),
    ("initialiser_breaks_symmetry", "a constant", specimen((INIT, INIT + " * 0 + 0.5"), SIGMOIDS)),
    ("initialiser_breaks_symmetry", "a dead first layer", specimen((INIT, INIT + " * (l > 1)"), RELU)),
    ("regression_learns_from_zeros", "y - a", specimen(_NEGATED)),
    ("identity_layers_collapse", "square W transposed", specimen(*LINEAR, ('p[f"W{l}"] @ A[-1]', _SQUARE_T), labels="real")),
    ("sigmoid_and_tanh_saturate", "z for a", specimen(("1 - tanh(Z) ** 2", "1 - Z**2"))),
    ("initial_weights_do_not_saturate", "weights of 10", specimen((INIT, INIT + " * 100"))),
    ("saturated_outputs_keep_the_cost_finite", "log(0)", specimen()),
    ("sigmoid_layers_shrink_gradients", "no slope", specimen(SIGMOIDS, (" * slope(Z[l - 1])", ""))),
    ("logistic_regression_is_convex", "y - a", specimen(_NEGATED)),
    ("a_small_step_lowers_the_cost", "y - a", specimen(_NEGATED)),
    ("every_option_has_an_effect", "lambd ignored", specimen(("+= lambd", "+= 0"), ("lambd * p", "0 * p"))),
    ("update_moves_against_each_gradient", "plus", specimen(("p[k] - 0.1", "p[k] + 0.1"))),
    ("update_moves_against_each_gradient", "plus on W alone", specimen(("p[k] - 0.1", "p[k] + (0.1 if k[0] == 'W' else -0.1)"))),
    ("update_moves_against_each_gradient", "plus on a lone bias", specimen(("p[k] - 0.1", "p[k] + (0.1 if k[0] == 'b' else -0.1)"), sizes=(None, 1))),
    ("update_moves_against_each_gradient", "plus in Adam", specimen((STEP, 'p[k] + 0.01 * np.sign(grads["d" + k])'))),
    ("update_moves_against_each_gradient", "b2 never updated", specimen((STEP, STEP + ' * (k != "b2")'))),
    ("update_moves_against_each_gradient", "db for dW", specimen(('grads["d" + k]', 'grads["db" + k[1:]]'))),
    ("update_moves_against_each_gradient", "W for dW", specimen((STEP, 'p[k] - 0.1 * (p[k] if k == "W1" else grads["d" + k])'))),
    ("update_moves_against_each_gradient", "=- for -=", specimen(("p[k] - 0.1", "-0.1"))),
    ("update_moves_against_each_gradient", "b2 from b1", specimen(("p[k] - 0.1", 'p["b1" if k == "b2" else k] - 0.1'), sizes=(None, 3, 3, 1))),
    ("gradients_match_finite_differences", "0.1% off", specimen((DB, DB + " * 1.001"))),
    ("gradients_match_jax", "0.1% off", specimen((DB, DB + " * 1.001"))),
]  # fmt: skip
