"""Inline SVG: a network's layers, an array's errors, error against step, a class's scores."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from itertools import pairwise

from markupsafe import Markup

from gradcheck.audit.result import Grade, Network, Row
from gradcheck.render import words
from gradcheck.verdict import worst

_MOST_UNITS = 6
_SHADES = 8


def layers(network: Network) -> Markup:
    """Draw the units of each layer, with its weights coloured by the verdict on their gradients."""
    pitch, margin = min(96, 560 // len(network.sizes)), 30
    columns = [(margin + pitch * l, _heights(size)) for l, size in enumerate(network.sizes)]
    parts = []
    for l, ((x0, before), (x1, after)) in enumerate(pairwise(columns), 1):
        verdicts = [words.row_verdict(row) for row in network.rows if row.layer == l]
        kind = worst(verdicts) if verdicts else "unknown"
        edges = "".join(f"M{x0} {y0}L{x1} {y1}" for y0 in before for y1 in after)
        parts.append(f'<path class="edges {kind}" d="{edges}"/>')
        if verdicts:
            parts.append(_label((x0 + x1) / 2, 12, words.OUTCOMES[worst(verdicts)], kind))
    names = ("input", *network.activations)
    for l, ((x, heights), size) in enumerate(zip(columns, network.sizes, strict=True)):
        parts += (f'<circle cx="{x}" cy="{y}" r="5"/>' for y in heights)
        parts.append(_label(x, 130, str(size)))
        parts += (_label(x, 144, name) for name in names[l : l + 1])
    return _svg(2 * margin + pitch * (len(columns) - 1), 150, "The network's layers", parts)


def heat(row: Row) -> Markup:
    """Draw each entry's error, with the darkest shade for the largest."""
    height, width = len(row.heat), max(1, *map(len, row.heat))
    side = min(16, 120 // max(height, width)) or 1
    top = max((value for line in row.heat for value in line if math.isfinite(value)), default=0)
    shades = defaultdict(list)
    for i, line in enumerate(row.heat):
        for j, value in enumerate(line):
            share = value / (top or 1) if math.isfinite(value) else 1
            square = f"M{j * side} {i * side}h{side}v{side}h-{side}z"
            shades[round(share * _SHADES)].append(square)
    parts = [f'<rect class="cold" width="{width * side}" height="{height * side}"/>']
    parts += (
        f'<path class="hot" fill-opacity="{shade / _SHADES}" d="{"".join(squares)}"/>'
        for shade, squares in shades.items()
    )
    return _svg(width * side, height * side, f"Error of each entry of {row.name}", parts)


def curve(network: Network) -> Markup:
    """Draw relative error against step on logarithmic axes; nothing if no point can be drawn."""
    points = sorted(
        (math.log10(step), math.log10(max(error, 1e-16)))
        for step, error in network.curve
        if 0 < step < math.inf and math.isfinite(error)
    )
    if not points:
        return Markup()
    left, right = math.floor(points[0][0]), math.floor(points[-1][0] - 1e-9) + 1
    right = max(right, left + 1)
    # One scale for every student, so that a flat line high up is seen to be high.
    low, high = -16, max(4, 4 * math.ceil(max(y for _, y in points) / 4))

    def at(x: float, y: float) -> tuple[float, float]:
        return 44 + 186 * (x - left) / (right - left), 126 - 116 * (y - low) / (high - low)

    parts = []
    for y in range(low, high + 1, 4 * math.ceil((high - low) / 24)):
        height = at(left, y)[1]
        parts.append(f'<path class="grid" d="M44 {height:.0f}H230"/>')
        parts.append(_label(38, height + 4, _power(y), "end"))
    ticks = range(left, right + 1, math.ceil((right - left) / 4))
    parts += (_label(at(x, low)[0], 144, _power(x)) for x in ticks)
    line = " ".join("{:.1f},{:.1f}".format(*at(x, y)) for x, y in points)
    kind = worst(map(words.row_verdict, network.rows))
    parts.append(f'<polyline class="{kind}" points="{line}"/>')
    return _svg(248, 150, "Relative error against the finite-difference step", parts)


def scores(grades: Sequence[Grade]) -> Markup:
    """Draw how many submissions scored each tenth of the points."""
    bins = Counter(int(10 * grade.score / (grade.possible or 1) + 1e-9) for grade in grades)
    parts = ['<path class="grid" d="M8 76.5H268"/>']
    for tenth, number in bins.items():
        height, x = max(2, 60 * number // max(bins.values())), 18 + 24 * tenth
        parts.append(f'<rect class="bin" x="{x - 9}" y="{76 - height}" width="18" ')
        parts.append(f'height="{height}" rx="2"/>{_label(x, 72 - height, str(number))}')
    parts += (_label(18 + 24 * n, 91, f"{grades[0].possible * n / 10:g}") for n in (0, 5, 10))
    return _svg(276, 94, "How many submissions got each score", parts)


def _heights(size: int) -> list[int]:
    shown = min(size, _MOST_UNITS)
    return [67 + 16 * unit - 8 * (shown - 1) for unit in range(shown)]


def _power(exponent: int) -> str:
    return f"1e{exponent}" if exponent else "1"


def _label(x: float, y: float, text: str, kind: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}">{escape(words.plain(text))}</text>'


def _svg(width: int, height: int, title: str, parts: Iterable[str]) -> Markup:
    return Markup(
        f'<svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" '
        f'aria-label="{escape(words.plain(title))}">{"".join(parts)}</svg>'
    )
