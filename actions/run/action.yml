name: buildprep run
description: Runs a CUDA build under the governor, with a compile cache that outlives the job.

inputs:
  run:
    description: The build, as a bash script.
    required: true
  working-directory:
    description: Where the build runs.
    default: .
  cache-key:
    description: Jobs with the same key share a cache. Give each set of compiler flags, toolkit and torch its own.
    default: default
  cache-size:
    description: The most that the cache may hold. GitHub keeps 10 GB for a whole repository.
    default: 2G
  deadline:
    description: End the build this long after the job's start, such as 5h30m, with status 75 and its work saved.
  shard:
    description: Compile only this share, such as 2/4, and hand it on as an artifact.
  merge-shards:
    description: First take what this run's shards with the same cache-key compiled.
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
  using: composite
  steps:
    - id: names
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/names.sh"
      env:
        INPUT_CACHE_KEY: ${{ inputs.cache-key }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_MERGE_SHARDS: ${{ inputs.merge-shards }}
    - uses: actions/cache/restore@v4
      with:
        path: ${{ steps.names.outputs.folder }}
        key: ${{ steps.names.outputs.entry }}
        restore-keys: ${{ steps.names.outputs.family }}
    - if: steps.names.outputs.shards != ''
      uses: actions/download-artifact@v4
      with:
        pattern: ${{ steps.names.outputs.shards }}
        path: ${{ steps.names.outputs.folder }}
        merge-multiple: true
    # With exec, the signal of a cancelled job reaches buildprep and not a shell.
    - shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/run.sh"
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        CACHE_FOLDER: ${{ steps.names.outputs.folder }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_CACHE_SIZE: ${{ inputs.cache-size }}
        INPUT_DEADLINE: ${{ inputs.deadline }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_PROJECT: ${{ inputs.project }}
        INPUT_ARCH: ${{ inputs.arch }}
        INPUT_REPORT: ${{ inputs.report }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BINARY: ${{ inputs.binary }}
    # A shard saves no cache: a sibling that starts late must restore the same profile as the others.
    - if: always() && steps.names.outputs.artifact == ''
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.names.outputs.folder }}
        key: ${{ steps.names.outputs.entry }}
    - if: always() && steps.names.outputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.names.outputs.artifact }}
        path: ${{ steps.names.outputs.folder }}
        compression-level: 0
        retention-days: 7
