# Kernels on a long-lived node that has the .deb. Only what is named here is deleted.
# Its buildprep-govern.service governs the containers that build.sh starts, so the script needs no change.
name: Kernels on our own node
on: pull_request
jobs:
  kernels:
    runs-on: self-hosted
    steps:
      - name: Clear what earlier jobs left
        run: |
          buildprep free --workspace
          buildprep docker prune
          buildprep docker trim-cache ~/.cache/buildx --max-size 100G
      - uses: actions/checkout@v4
        with:
          submodules: recursive
      - name: Size the build
        run: |
          buildprep env --for sgl-kernel --cuda 13.0 --format github >>"$GITHUB_ENV"
      - run: ./build.sh 3.12 13.0
        working-directory: sgl-kernel
