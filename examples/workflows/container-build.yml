# A wheel that a script builds inside a large image, on a hosted runner.
name: Wheel in a container
on: push
jobs:
  wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/buildprep@v0.1.0
        with: { arch: H100, cache: true, deadline: 5h30m }
      - uses: actions/checkout@v6
        with: { submodules: recursive }
      - run: docker run --rm --shm-size 8g -w /src -v "$PWD:/src" "$IMAGE" bash build.sh | tail -n 1
        shell: bash
        env:
          IMAGE: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel
      - uses: actions/upload-artifact@v7
        with: { name: wheel, path: dist }
