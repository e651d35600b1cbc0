# A wheel built inside a large image, on a hosted runner. If the runner has a second disk, both go to Docker.
# The action governs the compilers inside the container from outside, so the build script needs no change.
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
          swap: 4G
          pool: /var/lib/docker
          reserve: 5G
      - uses: actions/checkout@v4
        with:
          submodules: recursive
      - name: Name the wheel
        # Only inside the image can it see nvcc and torch.
        run: |
          docker run --rm -v "$(command -v buildprep):/usr/bin/buildprep" "$IMAGE" \
            buildprep env --matrix --format github | grep -E '^(MATRIX|WHEEL|CXX11)_' >>"$GITHUB_ENV"
      - name: Build
        run: docker run --rm --shm-size 8g -w /src -v "$PWD:/src" -e MAX_JOBS "$IMAGE" ./build.sh
      - uses: actions/upload-artifact@v4
        with:
          name: cu${{ env.WHEEL_CUDA_VERSION }}-torch${{ env.MATRIX_TORCH_VERSION }}-abi${{ env.CXX11_ABI }}
          path: dist
