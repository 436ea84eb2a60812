name: test

on: [push, pull_request]

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2 # The tests install Bazel, Please and Make 4.4 with it.
      - name: Allow mounts in user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # As root, the suite also repeats its main paths as an ordinary user.
      - run: sudo env CI=true "PATH=$PATH" .ci/run

  macos:
    runs-on: macos-14
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install FUSE-T, which needs no kernel extension
        run: brew install --cask macos-fuse-t/cask/fuse-t
      - run: pip install --editable '.[macos,test]'
      - run: spawnfs doctor
      - run: >-
          pytest tests/staging/stagers/test_conformance.py tests/vfs/test_freshness.py tests/execution/backends/test_backends.py
          tests/execution/strategies/test_selection.py tests/execution/spawns/test_spawn_file.py tests/cli/test_cli.py tests/test_fuzz.py
