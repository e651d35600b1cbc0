# An image built at low priority on a node that others use, with its kernels on S3 and the build's metrics kept.
# The node has the .deb, and its administrator has run: buildprep govern start --containers
name: Image on a shared node
on: push
jobs:
  image:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v6
      - uses: docker/setup-buildx-action@v4
        with: { driver-opts: cpu-shares=100 }
      - run: >-
          buildprep run --cuda 12.9 --arch H100 --cache s3://my-bucket/kernels --deadline 5h30m
          --image vllm:ci --label framework=vllm --report metrics.json -- ./container/build.sh --tag vllm:ci
        env: # These stay outside the container.
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      - uses: actions/upload-artifact@v7
        if: always()
        with: { name: metrics, path: metrics.json }
