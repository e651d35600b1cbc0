name: buildprep run
description: Runs a CUDA build under the governor, with a compile cache that outlives the job.

inputs:
  run:
    description: The build, as a bash script.
    required: true
  working-directory:
    description: Where the build runs.
    default: .
  cache:
    description: "`true` for GitHub's cache, or an s3:// or https:// URL, or a folder."
    default: "true"
  cache-read-only:
    description: Take from the cache, and write nothing to it.
    default: "false"
  cache-key:
    description: Keeps these compiles apart from other jobs' in GitHub's cache. No matrix needs it.
    default: default
  cache-size:
    description: The most that the copy on the runner's own disk may hold.
    default: 2G
  deadline:
    description: End the build this long after the job's start, such as 5h30m, with status 75 and its work saved.
  shard:
    description: Compile only this share, such as 2/4, into the cache.
  merge-shards:
    description: It has no effect, since every job takes what the shards have stored.
    default: "false"
  project:
    description: The project, such as flash-attn, if it is not recognised.
  arch:
    description: The GPUs to build for, such as 8.0 9.0a. Other targets are dropped.
  report:
    description: Files to write the report to, one on each line.
  config:
    description: A config file.
  binary:
    description: "`release`, `build`, or the path of a buildprep binary. By default, the release of this action's version."

runs:
  using: node24
  main: main.js
