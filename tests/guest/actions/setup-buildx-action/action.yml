name: setup-buildx-action
description: Stands in for docker/setup-buildx-action. No BuildKit image can be pulled, so the daemon's own builder stays.
runs:
  using: composite
  steps:
    - run: docker buildx version
      shell: bash
