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
        # For a Dockerfile like ../Dockerfile, which takes the memory and the list as arguments.
        run: |
          cp "$(command -v buildprep)" .
          buildprep env --for torch --cuda 12.8 --torch 2.8 --arch 9.0 --format docker-build >arguments
          xargs -a arguments docker build --target wheels --output out .
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: out/*.whl
