name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq dataset-fashion-mnist graphviz
      - run: bash .ci/run

  no-extras:
    name: ${{ matrix.versions }} versions, no extras
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - { versions: oldest, python: "3.11", constraints: .ci/oldest.txt }
          - { versions: newest, python: "3.14", constraints: "" }
    env:
      PIP_CONSTRAINT: ${{ matrix.constraints }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: make demo
      - run: make test-quick

  other-systems:
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-latest, python: "3.14" }
          - { system: macos-15-intel, python: "3.13" }
          - { system: windows-latest, python: "3.14" }
          - { system: ubuntu-24.04-arm, python: "3.14" }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable . pytest hypothesis
      - run: kaiten demo
      - run: python -m pytest --quick
      - run: python -m pytest tests/runtime
