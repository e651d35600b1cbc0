name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install 1.95 -c clippy,rustfmt -t x86_64-pc-windows-gnu,aarch64-unknown-linux-gnu
      - run: sudo chmod a+rw /dev/kvm
      - name: Make room for the toolkits, Wine and the guest
        run: cargo run --locked -- free --remove default
        env:
          RUSTUP_TOOLCHAIN: "1.95"
      - run: .ci/run
        env:
          RUSTUP_TOOLCHAIN: "1.95"

  hosted-runner:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup update stable && cargo test --locked
      - uses: ./
        with:
          swap: 8G
      - run: buildprep probe --require swap=7.9G && test ! -e /usr/share/dotnet
      - name: Compiles that would be killed in a container finish under the node's governor
        run: tests/hosted-runner

  windows:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v6
      - run: rustup update stable
      - run: cargo test --locked
      - uses: ./
        with:
          swap: 8G
          remove: none
      - name: Windows itself sees the pagefile, and a junction is not followed
        run: |
          $mib = (Get-CimInstance Win32_PageFileUsage | Measure-Object AllocatedBaseSize -Sum).Sum
          if ($mib -lt 8192) { throw "the pagefiles hold $mib MiB" }
          if ((buildprep swap 8G --json | ConvertFrom-Json).changed) { throw "a second run changed something" }
          buildprep undo
          New-Item -Force -ItemType File precious/file, doomed/file
          New-Item -ItemType Junction doomed/link -Target "$PWD/precious"
          buildprep free --path doomed
          if ((Test-Path doomed) -or !(Test-Path precious/file)) { throw "the junction was mishandled" }

  windows-governor:
    runs-on: windows-2022 # CUDA 13.0 refuses the Visual Studio of windows-latest.
    steps:
      - uses: actions/checkout@v6
      - run: rustup update stable && cargo build --locked --features stand-in
      - run: target/debug/buildprep swap 16G
      - uses: ilammy/msvc-dev-cmd@v1
      - run: pip install --target target/cuda "nvidia-cuda-nvcc==13.0.*" "nvidia-nvvm==13.0.*" "nvidia-cuda-crt==13.0.*" "nvidia-cuda-runtime==13.0.*"
      - name: Govern a replay inside a real commit limit, and cache a compile with MSVC
        shell: bash
        run: tests/windows-runner
