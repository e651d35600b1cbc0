name: buildprep free-disk-space
description: Takes the inputs of jlumbroso/free-disk-space.

inputs:
  android:
    description: Remove the Android SDK.
    default: "true"
  dotnet:
    description: Remove .NET.
    default: "true"
  haskell:
    description: Remove GHC, cabal and stack.
    default: "true"
  large-packages:
    description: Uninstall llvm, php, databases, browsers, PowerShell and the Azure and Google CLIs.
    default: "true"
  docker-images:
    description: Prune all unused images.
    default: "true"
  tool-cache:
    description: Empty the tool cache.
    default: "false"
  swap-storage:
    description: Turn off all swap, and delete its files. Unlike in the original, this is off by default.
    default: "false"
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
        INPUT_ANDROID: ${{ inputs.android }}
        INPUT_DOTNET: ${{ inputs.dotnet }}
        INPUT_HASKELL: ${{ inputs.haskell }}
        INPUT_LARGE_PACKAGES: ${{ inputs.large-packages }}
        INPUT_DOCKER_IMAGES: ${{ inputs.docker-images }}
        INPUT_TOOL_CACHE: ${{ inputs.tool-cache }}
        INPUT_SWAP_STORAGE: ${{ inputs.swap-storage }}
        INPUT_DISPOSABLE: ${{ inputs.disposable }}
        INPUT_BINARY: ${{ inputs.binary }}
