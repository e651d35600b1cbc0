name: buildprep maximize-build-space
description: Takes the inputs of easimon/maximize-build-space.

inputs:
  root-reserve-mb:
    description: MiB to leave free on the root disk.
    default: "1024"
  temp-reserve-mb:
    description: MiB to leave free on each other disk.
    default: "100"
  swap-size-mb:
    description: MiB of swap, in place of the runner's own. A runner that outlives the job keeps its own, and gets what is missing.
    default: "4096"
  overprovision-lvm:
    description: Make the images sparse, so that the disks still look free.
    default: "false"
  build-mount-path:
    description: Where the pool goes. By default, the workspace.
  build-mount-path-ownership:
    description: Who owns that folder.
    default: "runner:runner"
  pv-loop-path:
    description: The image on the root disk.
    default: "/pv.img"
  tmp-pv-loop-path:
    description: The image on the second disk. By default, /mnt/tmp-pv.img on a runner that ends with the job.
  remove-dotnet:
    description: Remove .NET.
    default: "false"
  remove-android:
    description: Remove the Android SDK.
    default: "false"
  remove-haskell:
    description: Remove GHC, cabal and stack.
    default: "false"
  remove-codeql:
    description: Remove CodeQL.
    default: "false"
  remove-docker-images:
    description: Prune all unused images.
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
        INPUT_ROOT_RESERVE_MB: ${{ inputs.root-reserve-mb }}
        INPUT_TEMP_RESERVE_MB: ${{ inputs.temp-reserve-mb }}
        INPUT_SWAP_SIZE_MB: ${{ inputs.swap-size-mb }}
        INPUT_OVERPROVISION_LVM: ${{ inputs.overprovision-lvm }}
        INPUT_BUILD_MOUNT_PATH: ${{ inputs.build-mount-path }}
        INPUT_BUILD_MOUNT_PATH_OWNERSHIP: ${{ inputs.build-mount-path-ownership }}
        INPUT_PV_LOOP_PATH: ${{ inputs.pv-loop-path }}
        INPUT_TMP_PV_LOOP_PATH: ${{ inputs.tmp-pv-loop-path }}
        INPUT_REMOVE_DOTNET: ${{ inputs.remove-dotnet }}
        INPUT_REMOVE_ANDROID: ${{ inputs.remove-android }}
        INPUT_REMOVE_HASKELL: ${{ inputs.remove-haskell }}
        INPUT_REMOVE_CODEQL: ${{ inputs.remove-codeql }}
        INPUT_REMOVE_DOCKER_IMAGES: ${{ inputs.remove-docker-images }}
        INPUT_DISPOSABLE: ${{ inputs.disposable }}
        INPUT_BINARY: ${{ inputs.binary }}
