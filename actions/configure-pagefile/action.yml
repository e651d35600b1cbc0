name: buildprep configure-pagefile
description: Takes the inputs of al-cheb/configure-pagefile-action.

inputs:
  minimum-size:
    description: The size of the pagefile.
    default: "8GB"
  maximum-size:
    description: How far it may grow. By default, no further.
  disk-root:
    description: Its drive. Where there is no such drive, one with room.
    default: "D:"
  binary:
    description: "`release`, `build`, or the path of a buildprep binary. By default, the release of this action's version."

runs:
  using: composite
  steps:
    - id: buildprep
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/run.sh"
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_MINIMUM_SIZE: ${{ inputs.minimum-size }}
        INPUT_MAXIMUM_SIZE: ${{ inputs.maximum-size }}
        INPUT_DISK_ROOT: ${{ inputs.disk-root }}
        INPUT_BINARY: ${{ inputs.binary }}
