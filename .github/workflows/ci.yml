name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.sessions }} on ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", sessions: tests }
          - { python: "3.13", sessions: tests }
          - { python: "3.11", sessions: oldest }
          - { python: "3.11", sessions: lint types }
          - { python: "3.11", sessions: bridges }
          - { python: "3.13", sessions: wheel }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install nox
      - run: nox -s ${{ matrix.sessions }}
