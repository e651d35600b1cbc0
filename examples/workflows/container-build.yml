# A wheel built inside a large image, on a hosted runner whose disks all go to Docker.
name: Wheel in a container
on: push
jobs:
  wheel:
    runs-on: ubuntu-latest
    env:
      IMAGE: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel
    steps:
      - uses: OWNER/buildprep@v0.1.0
        with:
          swap: 10G
          pool: /var/lib/docker
          reserve: 5G
          variables: false
      - uses: actions/checkout@v4
        with:
          submodules: recursive
      - name: Name the wheel, and build it
        # The same binary runs inside, where it can see nvcc, torch and the compilers.
        run: |
          inside=(docker run --rm --shm-size 8g -w /src -v "$PWD:/src" -v "$(command -v buildprep):/usr/bin/buildprep")
          "${inside[@]}" "$IMAGE" buildprep env --matrix --format github >>"$GITHUB_ENV"
          "${inside[@]}" "$IMAGE" buildprep run --report dist/build.html -- pip wheel --no-build-isolation --no-deps -w dist .
      - uses: actions/upload-artifact@v4
        with:
          name: cu${{ env.WHEEL_CUDA_VERSION }}-torch${{ env.MATRIX_TORCH_VERSION }}-abi${{ env.CXX11_ABI }}
          path: dist
