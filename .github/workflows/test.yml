name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  fast:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"] # the oldest and the newest for which the pins have wheels
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    env:
      ICCL_REQUIRE_RUNTIME: "1"
      OMP_NUM_THREADS: "1"
      MKL_NUM_THREADS: "1"
      OPENBLAS_NUM_THREADS: "1"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: python install.py
      - name: Activate .venv
        shell: python
        run: |
          import os
          scripts = os.path.abspath(".venv/Scripts" if os.name == "nt" else ".venv/bin")
          with open(os.environ["GITHUB_PATH"], "a") as path:
              print(scripts, file=path)
      - run: python -m pytest -q -m "not slow" --numprocesses auto --dist worksteal
      # Slower tests that start processes, which the systems do in different ways.
      - run: python -m pytest -q tests/course/test_engine.py tests/sweeps/test_workers.py -k "test_engine or two_workers"
