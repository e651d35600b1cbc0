name: buildprep set-swap-space
description: Takes the input of pierotofy/set-swap-space.

inputs:
  swap-size-gb:
    description: GiB of swap, in place of the runner's own. A runner that outlives the job keeps its own, and gets what is missing.
    default: "10"
  disposable:
    description: This self-hosted runner ends with the job, as a GitHub-hosted one does.
    default: "false"
  binary:
    description: "`release`, `build`, or the path of a buildprep binary. By default, the release of this action's version."

outputs:
  freed-bytes:
    description: Disk space that was freed.
    value: ${{ steps.buildprep.outputs.freed_bytes }}
  free-bytes:
    description: Space now free on the root disk.
    value: ${{ steps.buildprep.outputs.free_bytes }}
  swap-bytes:
    description: All swap now.
    value: ${{ steps.buildprep.outputs.swap_bytes }}

runs:
  using: composite
  steps:
    - id: buildprep
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/run.sh"
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_SWAP_SIZE_GB: ${{ inputs.swap-size-gb }}
        INPUT_DISPOSABLE: ${{ inputs.disposable }}
        INPUT_BINARY: ${{ inputs.binary }}
