name: upload-artifact
description: Stands in for actions/upload-artifact. It copies the files to /srv/kept/artifacts.
inputs:
  path: { description: A pattern for the files. }
runs:
  using: composite
  steps:
    - run: mkdir -p /srv/kept/artifacts && find $FILES -type f -exec cp -t /srv/kept/artifacts {} +
      shell: bash
      env: { FILES: "${{ inputs.path }}" }
