"""Audit the cells run so far in a Jupyter or Colab kernel."""

import json
import sys
from pathlib import Path

from gradcheck.audit.hints import LEVELS
from gradcheck.audit.load.history import current
from gradcheck.audit.result import Audit, Hints
from gradcheck.audit.run import audit
from gradcheck.audit.settings import Settings
from gradcheck.render import html, terminal


class NotebookAudit(Audit):
    """An audit that shows itself inline. Only a pass is truthy."""

    def __bool__(self) -> bool:
        return bool(self.verdict)

    def __repr__(self) -> str:
        return terminal.report(self)

    def _repr_html_(self) -> str:
        return html.fragment(self)


def audit_notebook(*, hints: Hints = "fix") -> NotebookAudit:
    """Audit the network defined so far in this kernel. "Cell 7" is the one marked `In [7]`.

    The cells' text goes to a confined child process, so no variable here is read or changed.
    """
    if hints not in LEVELS:
        msg = f"`hints` is {hints!r}, but must be one of {', '.join(LEVELS)}"
        raise ValueError(msg)
    if not (shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython()):
        msg = "audit_notebook() needs a running notebook; for a file, run `gradcheck audit PATH`"
        raise RuntimeError(msg)
    history = shell.history_manager.input_hist_raw[1:]
    cells = [{"cell_type": "code", "source": text} for text in current(history)]
    content = json.dumps({"cells": cells})
    result = audit(Path("notebook"), Settings(hints), content=content)
    return NotebookAudit(**vars(result))
