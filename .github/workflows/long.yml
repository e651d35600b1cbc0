name: Long tests
on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  long:
    strategy:
      fail-fast: false
      matrix:
        suites: [guest, consumers packages, wrapper cache projects, fuzz]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install 1.95 -t aarch64-unknown-linux-gnu
      - run: sudo chmod a+rw /dev/kvm
      - name: Make room for torch and the toolkits
        run: cargo run --locked -- free --remove default
        env:
          RUSTUP_TOOLCHAIN: "1.95"
      - run: tests/run ${{ matrix.suites }}
        env:
          LONG: "1"
          RUSTUP_TOOLCHAIN: "1.95"
