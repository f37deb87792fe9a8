"""The files that `gradcheck audit` can write. To add one, add a module here.

The module NAME becomes the option `--NAME FILE`, with the first line of its docstring as the help.
It has a function `document(results)` that returns the file's text, and it sets
`ONE_SUBMISSION = True` if the file cannot hold several.
"""

from importlib import import_module
from pathlib import Path

from gradcheck.audit.result import Results


def summaries() -> dict[str, str]:
    """Return a line about each format, by name. None is imported, so that `--help` stays fast."""
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return {file.stem: file.read_text("utf-8").partition("\n")[0].strip('"') for file in files}


def holds_several(name: str) -> bool:
    """Tell whether one file of a format can hold several submissions."""
    return not getattr(import_module(f"{__name__}.{name}"), "ONE_SUBMISSION", False)


def document(name: str, results: Results) -> str:
    """Return the text of the results in a format."""
    text: str = import_module(f"{__name__}.{name}").document(results)
    return text
