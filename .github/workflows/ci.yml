name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      # .ci/with-unity needs a network namespace.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        env:
          RUSTUP_TOOLCHAIN: "1.95"
