"""`python -m gradcheck`."""

import os
import sys

if __name__ == "__main__":
    # Python puts the working folder first, where a student's `random.py` would run unconfined.
    here = os.getcwd()  # noqa: PTH109 - even `pathlib` must wait
    if __file__ != f"{here}{os.sep}gradcheck{os.sep}__main__.py":
        sys.path[:] = [entry for entry in sys.path if entry not in ("", here)]

    from gradcheck.cli import main

    main(prog_name="gradcheck")
