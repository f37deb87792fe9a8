"""Collect the gradient checks and the catalogue of properties as separate tests.

pytest loads this module in every run, so it imports NumPy, JAX and Hypothesis only on meeting a
suite.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from gradcheck.properties import Property
    from gradcheck.subject import Subject


@dataclass(frozen=True)
class Suite:
    """The tests of one network, or of every network in a file."""

    target: "Subject | str | PathLike[str]"


def suite(target: "Subject | str | PathLike[str]") -> Suite:
    """Return tests for a Subject, or for the networks in a script, notebook or folder.

    Assign the result to a name in a test module: `test_net = gradcheck.suite("net.py")`.
    A relative path starts from that module's folder.
    """
    return Suite(target)


def pytest_configure(config: pytest.Config) -> None:
    """Register the marker that every collected test carries."""
    config.addinivalue_line("markers", "gradcheck: a gradient check or a property of a network")


def pytest_pycollect_makeitem(
    collector: pytest.Collector, name: str, obj: object
) -> pytest.Collector | None:
    """Turn a suite into a collector of tests."""
    if type(obj) is not Suite:
        return None
    return _Tests.from_parent(collector, name=name, target=obj.target)


class _Tests(pytest.Collector):
    """One test for the comparison with both oracles, and one for each property."""

    def __init__(self, *, target: "Subject | str | PathLike[str]", **node: Any) -> None:
        super().__init__(**node)
        self.target = target
        self.add_marker("gradcheck")

    def collect(self) -> Iterator[pytest.Item]:
        for name, test in self._tests():
            yield _Test.from_parent(self, name=name, test=test)

    def _tests(self) -> Iterator[tuple[str, Callable[[], None]]]:
        from gradcheck.properties import CATALOGUE
        from gradcheck.subject import Subject

        if isinstance(self.target, Subject):
            found = [self.target]
            yield "gradients", partial(_compare, self.target)
            for option, variant in self.target.options.items():
                yield f"gradients-{option}", partial(_compare, variant)
        elif isinstance(self.target, str | PathLike):
            from gradcheck.audit.load import read
            from gradcheck.audit.subjects import subjects

            if not (path := self.path.parent / self.target).exists():
                msg = f"{path} does not exist"
                raise self.CollectError(msg)
            found = subjects(read(path))
            yield "gradients", partial(_audit, path)
        else:
            msg = f"suite() takes a Subject or a path, not {type(self.target).__name__}"
            raise self.CollectError(msg)
        for number, subject in enumerate(found, start=1):
            which = f"[{number}-{subject.name}]" if len(found) > 1 else ""
            for law in CATALOGUE.values():
                yield f"{law.family}-{law.name}{which}", partial(_search, law, subject)


class _Test(pytest.Item):
    def __init__(self, *, test: Callable[[], None], **node: Any) -> None:
        super().__init__(**node)
        self.test = test

    def runtest(self) -> None:
        self.test()

    def reportinfo(self) -> tuple[PathLike[str], int, str]:
        return self.path, 0, self.nodeid.partition("::")[2]


def _audit(path: PathLike[str]) -> None:
    from gradcheck.audit.run import audit
    from gradcheck.render import terminal

    if not (result := audit(path)).verdict:
        pytest.fail(terminal.report(result), pytrace=False)


def _compare(subject: "Subject") -> None:
    from gradcheck.compare import compare

    if subject.gradients is None:
        pytest.fail("inconclusive: the subject has no gradients", pytrace=False)
    if not (comparison := compare(subject)):
        pytest.fail(str(comparison), pytrace=False)


def _search(law: "Property", subject: "Subject") -> None:
    from gradcheck.properties.runner import search

    row = search(law, subject)
    if row["status"] == "not applicable":
        pytest.skip(f"not applicable: {row['message']}")
    if row["status"] == "warning":
        pytest.xfail(f"warning: {row['message']}")
    if row["status"] == "fail":
        lines = (row["message"], f"law: {row['statement']}", f"reproduce: {row['reproduce']}")
        pytest.fail("\n".join(lines), pytrace=False)
