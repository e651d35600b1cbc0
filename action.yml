name: buildprep
description: Frees disk, adds swap, and picks MAX_JOBS and the CUDA architectures.
branding:
  icon: hard-drive
  color: green

inputs:
  swap:
    description: The total of swap (on Windows, pagefiles) wanted, such as 32G.
  swap-path:
    description: The swap file, or a folder or drive for it.
  replace-swap:
    description: Turn off the runner's own swap once the new is up.
    default: "false"
  remove:
    description: Groups to remove. `default` stands for the default ones, and `none` for none.
  keep:
    description: Groups or paths to keep, whatever else is said.
  paths:
    description: More paths to remove, one on each line.
  free:
    description: Stop removing once this much is free, and fail if it cannot be.
  background:
    description: Return at once, and delete while the job goes on.
    default: "false"
  pool:
    description: Join the spare space of all disks at this path.
  reserve:
    description: What a pool leaves free on the root disk.
  docker-to:
    description: Move Docker's data to this folder, or `auto`.
  docker-prune:
    description: Prune Docker.
    default: "false"
  docker-all:
    description: Prune unused tagged images too.
    default: "false"
  docker-volumes:
    description: Prune unused volumes too.
    default: "false"
  docker-keep:
    description: Patterns for names that a prune must keep.
  variables:
    description: Export the build variables.
    default: "true"
  project:
    description: The project whose variables to pick, such as flash-attn or vllm.
  arch:
    description: The architectures to build, such as 8.0 9.0a.
  cuda:
    description: The toolkit's version, when nvcc is in a container or not yet installed.
  torch:
    description: torch's version, likewise.
  matrix:
    description: Also export the variables that name a wheel. torch must be installed by then.
    default: "false"
  config:
    description: A config file.
  dry-run:
    description: Print the plan, and change nothing.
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
  variables:
    description: Every build variable, as a JSON object.
    value: ${{ steps.buildprep.outputs.variables }}
  max-jobs:
    description: MAX_JOBS.
    value: ${{ steps.buildprep.outputs.MAX_JOBS }}
  nvcc-threads:
    description: NVCC_THREADS.
    value: ${{ steps.buildprep.outputs.NVCC_THREADS }}
  torch-cuda-arch-list:
    description: TORCH_CUDA_ARCH_LIST.
    value: ${{ steps.buildprep.outputs.TORCH_CUDA_ARCH_LIST }}

runs:
  using: composite
  steps:
    - id: buildprep
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/actions/maximize.sh"
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_SWAP: ${{ inputs.swap }}
        INPUT_SWAP_PATH: ${{ inputs.swap-path }}
        INPUT_REPLACE_SWAP: ${{ inputs.replace-swap }}
        INPUT_REMOVE: ${{ inputs.remove }}
        INPUT_KEEP: ${{ inputs.keep }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_FREE: ${{ inputs.free }}
        INPUT_BACKGROUND: ${{ inputs.background }}
        INPUT_POOL: ${{ inputs.pool }}
        INPUT_RESERVE: ${{ inputs.reserve }}
        INPUT_DOCKER_TO: ${{ inputs.docker-to }}
        INPUT_DOCKER_PRUNE: ${{ inputs.docker-prune }}
        INPUT_DOCKER_ALL: ${{ inputs.docker-all }}
        INPUT_DOCKER_VOLUMES: ${{ inputs.docker-volumes }}
        INPUT_DOCKER_KEEP: ${{ inputs.docker-keep }}
        INPUT_VARIABLES: ${{ inputs.variables }}
        INPUT_PROJECT: ${{ inputs.project }}
        INPUT_ARCH: ${{ inputs.arch }}
        INPUT_CUDA: ${{ inputs.cuda }}
        INPUT_TORCH: ${{ inputs.torch }}
        INPUT_MATRIX: ${{ inputs.matrix }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_DRY_RUN: ${{ inputs.dry-run }}
        INPUT_DISPOSABLE: ${{ inputs.disposable }}
        INPUT_BINARY: ${{ inputs.binary }}
