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
        from gradcheck.properties import CATALOGUE

        subjects = self._subjects()
        for number, subject in enumerate(subjects, start=1):
            which = f"[{number}-{subject.name}]" if len(subjects) > 1 else ""
            tests = {"gradients": partial(_compare, subject)}
            for option, variant in subject.options.items():
                tests[f"gradients-{option}"] = partial(_compare, variant)
            for law in CATALOGUE.values():
                tests[f"{law.family}-{law.name}"] = partial(_search, law, subject)
            for name, test in tests.items():
                yield _Test.from_parent(self, name=name + which, test=test)

    def _subjects(self) -> "list[Subject]":
        from gradcheck.subject import Subject

        if isinstance(self.target, Subject):
            return [self.target]
        if not isinstance(self.target, str | PathLike):
            msg = f"suite() takes a Subject or a path, not {type(self.target).__name__}"
            raise self.CollectError(msg)
        from gradcheck.audit.bind import subjects

        path = self.path.parent / self.target
        if not path.exists():
            msg = f"{path} does not exist"
            raise self.CollectError(msg)
        if not (found := subjects(path)):
            msg = f"no network was found in {path}; `gradcheck audit` says why"
            raise self.CollectError(msg)
        return list(found)


class _Test(pytest.Item):
    def __init__(self, *, test: Callable[[], None], **node: Any) -> None:
        super().__init__(**node)
        self.test = test

    def runtest(self) -> None:
        self.test()

    def reportinfo(self) -> tuple[PathLike[str], int, str]:
        return self.path, 0, self.nodeid.partition("::")[2]


def _compare(subject: "Subject") -> None:
    from gradcheck.compare import compare

    if subject.gradients is None:
        pytest.skip("not applicable: there are no gradients")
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
