# An image built at low priority on a node that others use, with the build's metrics kept.
name: Image on a shared node
on: push
jobs:
  image:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-buildx-action@v3
        with:
          driver-opts: cpu-shares=100
      - name: Build
        # The node's buildprep-govern.service governs the builder's compilers, and the report counts them
        # without their files' names. The builder's cpu-shares keep its priority low. The Dockerfile needs no change.
        # `--build-arg NAME` takes the value that `run` has put in the environment.
        run: |
          buildprep docker prune --dangling
          buildprep run --for vllm --cuda 12.9 --label framework=vllm --image vllm:ci --report metrics.json -- \
            docker buildx build --load -t vllm:ci --build-arg MAX_JOBS --build-arg NVCC_THREADS .
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: metrics
          path: metrics.json
