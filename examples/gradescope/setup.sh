#!/usr/bin/env bash
# Runs once, when Gradescope builds the image. gradcheck needs a newer Python than the image may
# have, and Gradescope needs its own python3 left alone, so uv provides a separate one.
set -euo pipefail
cd "${AUTOGRADER:-/autograder}"

if ! python3 -m pip --version; then
    apt-get update
    apt-get install -y python3-pip
fi
python3 -m pip install --quiet --target uv uv
UV_PYTHON_INSTALL_DIR="$PWD/python" uv/bin/uv venv --python '>=3.11' venv
uv/bin/uv pip install --quiet --python venv --compile-bytecode source/gradcheck-*.whl
