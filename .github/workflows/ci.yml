name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      # tests/papers/test_every_paper.py smoke-trains each shipped config on tiny phantoms.
      - run: bash .ci/run

  # The main commands, and the tests that need no signals, fork or limits of Linux's.
  laptops:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.symlinks false # as most clones on Windows are
        if: runner.os == 'Windows'
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: brew install libomp
        if: runner.os == 'macOS'
      - run: pip install -e ".[dev]"
      - name: Train, extend, cross-validate, export and score
        run: |
          cpu=(--trainer.accelerator cpu)
          thoraxnet fit --model.help thoraxnet.papers.dcef.module.DCEFModule
          thoraxnet fit --config ebusnet --trainer.max_epochs 2 --out runs/fit "${cpu[@]}"
          thoraxnet fit --ckpt_path runs/fit/last.ckpt --trainer.max_epochs 3 "${cpu[@]}"
          thoraxnet crossval --config radiomics_ensemble --folds 2 --jobs 2 --out runs/folds
          thoraxnet export runs/fit --out model.onnx
          thoraxnet test --ckpt_path runs/fit --out runs/test "${cpu[@]}"
      - run: >-
          pytest tests/data tests/common/stats tests/machines/test_simulated_gpu.py
          tests/machines/test_laptops.py
        env:
          PYTHONUTF8: "1"
