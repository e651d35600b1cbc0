# A reusable workflow: compiles a wheel's kernels on several runners at once, and links them on a last one.
name: Wheel from shards
on:
  workflow_call:
    inputs:
      shards:
        description: How many runners compile, from 1 to 256.
        type: number
        default: 4
      setup:
        description: A bash script that installs nvcc, torch and ninja. Every job runs it in the project's folder.
        type: string
        default: ""
      run:
        description: The build, as a bash script.
        type: string
        default: pip wheel --no-build-isolation --no-deps -w dist .
      wheels:
        description: What the last job uploads, relative to the project's folder.
        type: string
        default: dist/*.whl
      name:
        description: Names the wheels' artifact. Each call in a matrix needs its own.
        type: string
        default: wheel
      arch:
        description: The GPUs to build for, such as 8.0 9.0a.
        type: string
        default: ""
      deadline:
        description: When each job stops and saves its work.
        type: string
        default: 5h30m
      cache:
        description: "`true` for GitHub's cache, or an s3:// or https:// URL for which `setup` exports the credentials."
        type: string
        default: "true"
      cache-size:
        description: The most that each runner's own copy of the cache may hold.
        type: string
        default: 2G
      swap:
        description: The swap that each runner should have, such as 8G. By default none is added beforehand.
        type: string
        default: ""
      runs-on:
        description: The runners' label.
        type: string
        default: ubuntu-24.04
      binary:
        description: "`release`, `build`, or the path of a buildprep binary. By default the release at a release's tag, and a build at any other ref."
        type: string
        default: ""
    secrets:
      token:
        description: Reads buildprep's own repository, if that is private.
        required: false
permissions:
  contents: read
jobs:
  plan:
    runs-on: ${{ inputs.runs-on }}
    outputs:
      numbers: ${{ steps.count.outputs.numbers }}
    steps:
      - id: count
        run: |
          if [[ ! $SHARDS =~ ^[1-9][0-9]{0,2}$ ]] || ((SHARDS > 256)); then
            echo "::error::shards must be a whole number from 1 to 256"
            exit 2
          fi
          echo "numbers=[$(seq -s, "$SHARDS")]" >>"$GITHUB_OUTPUT"
        shell: bash
        env:
          SHARDS: ${{ inputs.shards }}

  shard:
    needs: plan
    # The last job compiles whatever a shard did not, so one that failed or ran out of time fails nothing.
    continue-on-error: true
    strategy:
      fail-fast: false
      matrix:
        number: ${{ fromJSON(needs.plan.outputs.numbers) }}
    runs-on: ${{ inputs.runs-on }}
    steps:
      - &check-out-the-project
        uses: actions/checkout@v6
        with:
          path: project
          submodules: recursive
      - &check-out-buildprep
        uses: actions/checkout@v6
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          token: ${{ secrets.token || github.token }}
          path: buildprep
      - &prepare-the-runner
        uses: ./buildprep
        with:
          swap: ${{ inputs.swap }}
          variables: false
          binary: &binary ${{ inputs.binary || (contains(job.workflow_ref, '@refs/tags/v') && 'release' || 'build') }}
        env: &release
          BUILDPREP_REPOSITORY: ${{ job.workflow_repository }}
      - &set-up
        run: bash -eo pipefail -c "$SETUP"
        shell: bash
        working-directory: project
        env:
          SETUP: ${{ inputs.setup }}
      - &build
        uses: ./buildprep/actions/run
        with:
          shard: ${{ matrix.number && format('{0}/{1}', matrix.number, inputs.shards) || '' }}
          run: ${{ inputs.run }}
          working-directory: project
          arch: ${{ inputs.arch }}
          deadline: ${{ inputs.deadline }}
          cache: ${{ inputs.cache }}
          cache-size: ${{ inputs.cache-size }}
          binary: *binary
        env: *release

  wheel:
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    strategy:
      matrix:
        number: [0] # No shard: the whole build.
    runs-on: ${{ inputs.runs-on }}
    steps:
      - *check-out-the-project
      - *check-out-buildprep
      - *prepare-the-runner
      - *set-up
      - *build
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ inputs.name }}
          path: project/${{ inputs.wheels }}
          if-no-files-found: error
