import ast
import re
from pathlib import Path

import gradcheck
from gradcheck.audit.diagnose.codes import CODES, MANUAL
from gradcheck.audit.judge import laws
from gradcheck.properties import AUDITED

PACKAGE = Path(gradcheck.__file__).parent
TAKE_A_CODE = {"Finding", "Idea", "Stopped", "stopped", "put", "spliced", "_error", "_unsure"}


def written_codes():
    for path in PACKAGE.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            function = getattr(call, "func", None)
            if (getattr(function, "id", None) or getattr(function, "attr", None)) in TAKE_A_CODE:
                given = [*call.args, *(word.value for word in call.keywords if word.arg == "code")]
                first = next((a.value for a in given if isinstance(a, ast.Constant)), None)
                if isinstance(first, str) and re.fullmatch(r"[a-z]+(-[a-z]+)+|crash|fault", first):
                    yield first


def test_every_code_that_the_product_writes_has_a_lesson():
    written = set(written_codes())
    assert {"wrong-gradient", "stale-weights", "time-out", "no-cost"} <= written
    assert written - CODES.keys() == set()


def test_every_audited_law_has_a_lesson():
    codes = {laws._CODES.get(law.name, law.name.replace("_", "-")) for law in AUDITED}
    assert codes - CODES.keys() == set()


def test_every_entry_has_a_title_and_a_lesson():
    assert all(entry.title and entry.lesson for entry in CODES.values())


def test_the_manual_is_the_table():
    assert (Path(__file__).parents[3] / "docs" / "codes.md").read_bytes() == MANUAL.read_bytes()
