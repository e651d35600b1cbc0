# Kernels on a long-lived node, whose build.sh calls Docker. Only what is named here is deleted.
# The node has the .deb, and its administrator has run: buildprep govern start --containers
name: Kernels on our own node
on: pull_request
jobs:
  kernels:
    runs-on: self-hosted
    timeout-minutes: 240
    steps:
      - name: Clear what earlier jobs left
        run: |
          buildprep free --workspace
          buildprep docker prune
          buildprep docker trim-cache ~/.cache/buildx --max-size 100G
      - uses: actions/checkout@v6
        with: { submodules: recursive }
      - run: buildprep run --cuda 13.0 --arch H100 --cache ~/.cache/kernels --deadline 3h45m -- ./build.sh 3.12 13.0
        working-directory: sgl-kernel
      - uses: actions/upload-artifact@v7
        with: { name: wheel, path: sgl-kernel/dist }
