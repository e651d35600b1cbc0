name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - name: The action fetches the release that Cargo.toml names
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup update stable && rustup target add aarch64-unknown-linux-gnu
      - run: python3 -m venv "$RUNNER_TEMP/tools" && "$RUNNER_TEMP/tools/bin/pip" install maturin ziglang
      - run: for cpu in x86_64 aarch64; do PATH=$RUNNER_TEMP/tools/bin:$PATH packaging/build $cpu dist; done
      - uses: actions/upload-artifact@v7
        with:
          name: linux
          path: dist

  windows:
    runs-on: windows-latest
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - run: rustup update stable && pip install maturin
      - run: maturin build --release --locked --out dist
        env:
          RUSTFLAGS: -C target-feature=+crt-static
      - run: cp target/release/buildprep.exe dist/buildprep-x86_64-windows.exe
      - uses: actions/upload-artifact@v7
        with:
          name: windows
          path: dist

  publish:
    needs: [linux, windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum buildprep* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
