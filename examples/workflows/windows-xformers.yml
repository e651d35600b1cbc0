# xformers on a hosted Windows runner: a pagefile, MSVC's own linker, and compiles governed inside the commit limit.
name: xformers on Windows
on: workflow_dispatch
jobs:
  wheel:
    runs-on: windows-2022
    defaults:
      run: { shell: bash }
    steps:
      - uses: OWNER/buildprep@v0.1.0
        with: { swap: 8G, remove: none, variables: false }
      - run: git config --system core.longpaths true # A submodule has paths that are too long otherwise.
      - uses: actions/checkout@v6
        with:
          repository: facebookresearch/xformers
          ref: v0.0.32.post2 # Built for torch 2.8. The head has no kernels of its own.
          submodules: recursive
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: Jimver/cuda-toolkit@v0.2.23
        with: { cuda: 12.8.1 }
      - uses: ilammy/msvc-dev-cmd@v1
      - run: pip install ninja wheel torch==2.8.0 --extra-index-url "${TORCH_INDEX:?set this variable to the index of torch for CUDA 12.8}"
        env:
          TORCH_INDEX: ${{ vars.TORCH_INDEX }}
      - uses: OWNER/buildprep/actions/run@v0.1.0
        with:
          run: pip wheel --no-build-isolation --no-deps -w dist .
          arch: 7.5 8.0 8.6 8.9
          deadline: 5h30m
      - uses: actions/upload-artifact@v7
        with: { name: wheel, path: dist }
