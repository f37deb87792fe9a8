"""`python -m gradcheck`."""

import os
import sys

if __name__ == "__main__":
    # Python puts the working folder first, where a student's `random.py` would run unconfined.
    sys.path[:] = [entry for entry in sys.path if entry not in ("", os.getcwd())]  # noqa: PTH109

    from gradcheck.cli import main

    main(prog_name="gradcheck")
