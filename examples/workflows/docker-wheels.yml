# Wheels from a Dockerfile, on a hosted runner. If the deadline stops the job, running it again carries on.
name: Wheels from a Dockerfile
on: push
jobs:
  wheels:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/buildprep@v0.1.0
        with: { arch: H100, cache: true, deadline: 5h30m }
      - uses: actions/checkout@v6
        with: { submodules: recursive }
      - uses: docker/setup-buildx-action@v4
      - uses: docker/build-push-action@v7
        with: { context: ., target: wheels, outputs: "type=local,dest=out" }
      - uses: actions/upload-artifact@v7
        with: { name: wheels, path: out }
