# Wheels from a Dockerfile, on a hosted runner: room and an empty Docker.
# The action governs the compilers inside the build from outside, so the Dockerfile needs no change.
# The governor adds swap if a compile needs it.
name: Wheels from a Dockerfile
on: push
jobs:
  wheels:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/buildprep@v0.1.0
        with:
          remove: default tool-cache llvm browsers databases php mono
          docker-to: auto
          docker-all: true
          docker-volumes: true
      - uses: actions/checkout@v4
        with:
          submodules: recursive
      - name: Build
        # A Dockerfile that has `ARG MAX_JOBS` takes the safe count. Any other is governed at its own.
        run: docker build --build-arg MAX_JOBS --target wheels --output out .
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: out/*.whl
