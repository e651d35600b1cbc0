name: build-push-action
description: Stands in for docker/build-push-action, which also calls the docker that is on PATH.
inputs:
  context: { description: The folder. }
  target: { description: The stage. }
  outputs: { description: Where the result goes. }
runs:
  using: composite
  steps:
    - run: docker buildx build --network none --target "${{ inputs.target }}" --output "${{ inputs.outputs }}" "${{ inputs.context }}"
      shell: bash
