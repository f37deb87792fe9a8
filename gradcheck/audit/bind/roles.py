"""What a name suggests that a value is for.

A role only proposes a wiring. Whether the wiring holds is decided by running it.
"""

import re
from functools import cache
from typing import Literal

Role = Literal[
    "flag", "seed", "rate", "momentum", "penalty", "keep", "drop", "epochs", "sizes", "n_x",
    "n_y", "n_h", "m", "batch", "grads", "cache", "cost", "output", "params", "y", "x", "pairs",
    "activation", "index", "depth",
]  # fmt: skip

_SETTINGS = (
    "rate", "momentum", "penalty", "keep", "drop", "epochs", "sizes", "n_x", "n_y", "n_h", "m",
    "batch", "depth", "x", "y",
)  # fmt: skip
_COUNT = r"(n|no|nb|num|number|size|sizes|sz|dim|dims|count|cnt|nodes?|neurons|units|len|length)"
_IN = r"(x|in|inp|ins|input|inputs|feature|features|feat|feats|pixels|attributes|entradas?)"
_OUT = r"(y|out|outs|output|outputs|class|classes|cls|label|labels|targets?|categories|sal?idas?)"
_HIDDEN = r"(h|hid|hidden|hiddens|ocult[ao]s?|escondid[ao]s?)"
_EXAMPLES = r"(samples?|examples?|train|training|data|points|obs|instances|rows|records|patterns)"


def _word(words: str) -> str:
    return rf"(^|_)({words})(_|$)"


def _counted(what: str) -> str:
    return rf"(?=.*{_word(_COUNT)})(?=.*{_word(what)})"


# The first match wins. Names are lower-cased and split into words, with digits dropped.
_PATTERNS: tuple[tuple[Role, str], ...] = (
    ("flag", r"^(print|verbose|verbosity|show|plot|debug|display|monitor|is_?plot|visuali[sz]e)"),
    ("seed", r"seed|random_state"),
    ("keep", r"keep_?(prob|rate|p$)|^p_keep|^keep$"),
    ("drop", r"drop_?(out|prob|rate)|^p_drop|^drop$"),
    ("penalty", _word("lamb|lam|lmbda|lmbd|lmd|lamda|reg|regulari[sz]ation|penalty")),
    ("penalty", r"lambd|weight_decay|^l_?(reg|coef|coeff)$"),
    ("momentum", r"momentum|^(mu|beta|rho)$"),
    ("rate", r"^(?!.*decay).*learn(ing)?_?(rate|r$|coef|factor|step)|^l_rate$|^step_?size$"),
    ("rate", r"^(lr|eta|alpha|alfa|rate|lrate|ta[sx]a(_.*)?|init_lr|lr_rate)$"),
    ("rate", r"^(?!.*(decay|err|acc|split)).*_rate$|^(lr|rate)_(?!.*(cost|loss|decay))"),
    ("batch", r"batch_?(size|sz|len)|^bs$|size_(of_)?(mini_?)?batch|^mb_size$"),
    ("epochs", r"epochs?($|_)|epocas|epoches|(^|_)(max)?iter(s|ations?)?($|_)|passes|^niter"),
    ("epochs", _word("steps|itr|itrs|loops|cycles|rounds")),
    ("depth", rf"^{_COUNT}(_of)?_(hidden_)?layers$|^layers?_(num|count|number)$|^depth$"),
    ("n_x", rf"{_counted(_IN)}|^(nx|nin|ni|d_in|fan_in|inodes|inputnodes|ninputs?|dim|inputsize)$"),
    ("n_y", rf"{_counted(_OUT)}|^(ny|nout|no|d_out|fan_out|onodes|outputnodes|noutputs?)$"),
    ("n_y", r"^(outputsize|numlabels|nclasses)$"),
    ("sizes", r"^(?!.*hidden)(.*layers?_(dims?|sizes?|dimensions?|structure|list|neurons|nodes))"),
    ("sizes", r"^layers?_(data|info|config|specs?)$"),
    ("sizes", r"^(sizes|dims|layers|widths|dimensions|topology|structure|shape|neurons|capas)$"),
    ("sizes", r"architecture|(^|_)arch$|^(nn|net|network)_(structure|shape|sizes?|dims|layers)$"),
    ("n_h", rf"{_counted(_HIDDEN)}|^(nh|nhid|hidden|hdim|nn_hdim|hnodes|hiddennodes|nhidden)$"),
    ("n_h", r"^hid(den)?_?(layers?|size|s|n|d)$"),
    (
        "n_h",
        r"^(n|num|number_of|no_of)_(neurons?|units|nodes)$|^(neurons?|units|nodes)_(num|count)",
    ),
    ("m", rf"^m(_train)?$|{_counted(_EXAMPLES)}"),
    ("grads", r"grad|nabla|deriv|^d_?(w|b|theta|weights?|bias|biases)$|^deltas?_(w|b)"),
    ("cache", r"cache|memory|memo|^store$|forward_(values|vars|pass)|^activations$"),
    ("activation", r"^(hidden_|output_)?(activation|act)(_(fn|func|function|name|type))?s?$"),
    ("cost", rf"{_word('cost|costs|loss|losses|objective|coste|costo')}|^j$"),
    ("output", r"^(a_?l|a|out|output|probs?|scores|h|y_?hat|(y_?)?pred(s|ictions?|icted)?)$"),
    ("params", r"param|theta|weight|^(w|b|pars|bias|biases|model|network|net|pesos)$"),
    (
        "y",
        _word(
            "y|ys|yb|labels?|targets?|expected|desired|actuals?|truth|onehot|hot|answers?|outputs"
        ),
    ),
    ("y", r"^(y_?tr.*|train_?y|t|t_train|y_?batch|ydata|datay|ytest|testy|salidas?)$"),
    ("y", r"^train(ing)?_(set_)?output$"),
    ("x", _word("x|xs|xb|inputs?|inp|features?|feats|images?|imgs?|patterns?|entradas?")),
    ("x", r"^(x_?tr.*|train_?x|x_?batch|xdata|datax|xtest|testx)$"),
    ("pairs", _word("data|dataset|batch|samples?|examples?|set|pairs|train|training|rows?")),
    ("index", r"^(i|j|k|it|idx|index|e|ep|step)$"),
)
_NUMERIC = re.compile(rf"numeric|finite_diff|^(?=.*grad).*{_word('num|approx')}")
_HELD_OUT = re.compile(r"(?i:test|valid|eval)|(^|_)(val|dev|cv)($|_)|Val")


@cache
def words(name: str) -> str:
    """Return `trainX2` as `train_x`."""
    split = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|\d+", "_", name)
    return re.sub(r"_+|(?<=put)(?=layer)|(?<=hidden)(?=layer)", "_", split.lower()).strip("_")


@cache
def role(name: str) -> Role | None:
    """Return the role that a variable's name suggests.

    >>> role("learningRate"), role("train_set_x"), role("n_hidden"), role("q")
    ('rate', 'x', 'n_h', None)
    """
    if re.match(r"(?i)l_?2($|_(reg|lam|pen|coef))", name):
        return "penalty"
    spelt = words(name) if not re.fullmatch(r"[a-wA-W]\d+", name) or name[0] in "aAwWbB" else ""
    return next((found for found, pattern in _PATTERNS if re.search(pattern, spelt)), None)


def is_setting(field: str) -> bool:
    """Tell whether we could fill in this field of a record that is absent."""
    return role(field) in _SETTINGS and field not in ("T", "shape")


def is_numeric(name: str) -> bool:
    """Tell a function that takes the author's own finite differences."""
    return bool(_NUMERIC.search(words(name)))


def is_held_out(name: str) -> bool:
    """Tell whether a name speaks of test or validation data."""
    return bool(_HELD_OUT.search(name))


@cache
def stem(name: str) -> str:
    """Return what a gradient's name and its parameter's name share: `w1` for `dW1` and `W1`."""
    plain = re.sub(r"[\W_]", "", name.lower())
    return re.sub(
        r"^(gradients?|grads?|nabla|delta|del|d[jle]d|d|g)(?=.)|grad(ient)?s?$", "", plain
    )
