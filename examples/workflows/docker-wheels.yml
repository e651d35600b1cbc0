# Wheels from a Dockerfile, on a hosted runner: room, 32 GiB of swap and an empty Docker.
name: Wheels from a Dockerfile
on: push
jobs:
  wheels:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/buildprep@v0.1.0
        with:
          swap: 32G
          remove: default tool-cache llvm browsers databases php mono
          docker-to: auto
          docker-all: true
          docker-volumes: true
          variables: false
      - uses: actions/checkout@v4
        with:
          submodules: recursive
      - name: Build
        # BuildKit hides its limits from a step, so the memory goes in as an argument.
        run: |
          cp "$(command -v buildprep)" .
          buildprep env --cuda 12.8 --torch 2.8 --arch 9.0 --format docker-build >arguments
          xargs -a arguments docker build --target wheels --output out .
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: out/*.whl
