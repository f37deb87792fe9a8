"""Find where statements begin in text that does not parse, where `tokenize` would give up."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""\#.*|'{3}|"{3}|'(?:[^'\\]|\\.)*(?:'|\\$)|"(?:[^"\\]|\\.)*(?:"|\\$)|[][(){}]|\\$"""
)
_STRING_END = {quote: re.compile(rf"(?:[^\\]|\\.)*?{quote}") for quote in ("'''", '"""', "'", '"')}
_NEVER_IN_BRACKETS = re.compile(r"\s*(def|class|import|return|while|try)\b")
_SAME_STATEMENT = re.compile(r"[\s#)\]}]|$|(else|elif|except|finally)\b")


def logical_end(lines: list[str], start: int) -> int:
    """Return the index after the logical line at `start`. One that never closes is one line."""
    depth, quote = 0, ""
    for index in range(start, len(lines)):
        line, position, continued = lines[index], 0, False
        if index > start and not quote and _NEVER_IN_BRACKETS.match(line) and depth > 0:
            break
        while found := (_STRING_END[quote].match if quote else _TOKEN.search)(line, position):
            token, position = found.group(), found.end()
            if quote:
                quote = ""
            elif token in ("'''", '"""'):
                quote = token
            elif token[0] in "'\"":
                quote = token[0] if token.endswith("\\") else ""
            else:
                depth += (token in "([{") - (token in ")]}")
                continued = token == "\\"
        if depth <= 0 and not quote and not continued:
            return index + 1
    return start + 1


def logical_starts(lines: list[str]) -> Iterator[int]:
    """Yield the index of each logical line. The caller may rewrite that line before going on."""
    index = 0
    while index < len(lines):
        yield index
        index = logical_end(lines, index)


def top_level(lines: list[str]) -> list[slice]:
    """Cut `lines` into top-level statements, each with the comments that follow it."""
    starts, decorated = [0], False
    for index in logical_starts(lines):
        line = lines[index].lstrip("\f")
        if not _SAME_STATEMENT.match(line):
            if index and not decorated:
                starts.append(index)
            decorated = line.startswith("@")
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(lines)], strict=True)]
