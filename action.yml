name: buildprep
description: Frees disk, adds swap, and trims, caches and governs CUDA compiles, inside Docker too.
branding:
  icon: hard-drive
  color: green

inputs:
  swap:
    description: The total of swap (on Windows, pagefiles) wanted, such as 8G. It stops short where the build needs the disk.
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
  docker-containers:
    description: Prune stopped containers that no CI runner made too, as a prune on a disposable runner does anyway.
    default: "false"
  docker-dangling:
    description: Prune unused untagged images too, as a prune on a disposable runner does anyway.
    default: "false"
  docker-all:
    description: Prune unused tagged images too.
    default: "false"
  docker-volumes:
    description: Prune unused volumes too.
    default: "false"
  docker-builders:
    description: Prune named buildx builders too, with their state, if no user has a record of them.
    default: "false"
  docker-free:
    description: Stop pruning once this much is free on Docker's disk, and fail if it cannot be.
  docker-keep:
    description: Patterns for names that a prune must keep.
  govern:
    description: Govern every compiler on the machine, in any container, until the last job that relies on it ends. By default, only on a disposable runner.
  govern-report:
    description: Where the post step writes the governor's report, one file on each line. By default, in the runner's temporary folder.
  variables:
    description: Export the build variables.
    default: "true"
  project:
    description: The project whose variables to pick, such as flash-attn or vllm.
  arch:
    description: The GPUs to build for, such as 8.0 9.0a. In the containers that later steps start, other targets are dropped.
  cache:
    description: Cache what those containers and `buildprep run` compile. `true` for GitHub's cache, or an s3:// or https:// URL, or a folder.
  cache-read-only:
    description: Take from the cache, and write nothing to it.
    default: "false"
  deadline:
    description: Stop those containers this long after the job's start, such as 5h30m, with their work in the cache.
  shard:
    description: Compile only this share in those containers, such as 2/4.
  containers:
    description: Wrap runc, which those four need. By default, only on a disposable runner.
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
  free-bytes:
    description: Space now free on the root disk.
  swap-bytes:
    description: All swap now.
  variables:
    description: Every build variable, as a JSON object.
  max-jobs:
    description: MAX_JOBS.
  nvcc-threads:
    description: NVCC_THREADS.
  torch-cuda-arch-list:
    description: TORCH_CUDA_ARCH_LIST.

runs:
  using: node24
  main: actions/main.js
  post: actions/post.js
