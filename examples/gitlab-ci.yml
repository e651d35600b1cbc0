# An unprivileged job in a container. BUILDPREP_WHEEL is the URL of a release's wheel.
wheel:
  image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel
  cache:
    key: buildprep
    paths: [.buildprep]
    when: always
  timeout: 1h
  retry:
    max: 2
    exit_codes: 75 # The deadline came, and the cache has what was finished.
  script:
    - pip install "$BUILDPREP_WHEEL"
    - buildprep probe --require memory=4G --require disk=1G
    - buildprep run --arch "8.0 9.0" --cache .buildprep --deadline 55m --deadline-from job --report dist/build.html --
      pip wheel --no-build-isolation --no-deps -w dist .
  artifacts:
    when: always
    paths: [dist]
