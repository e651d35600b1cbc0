# Governs a build inside a RUN step, for a builder on which the node's governor cannot run. With the buildprep binary beside this file:
#   buildprep env --for torch --cuda 12.8 --arch 9.0 --format docker-build | xargs docker build --output out .
# `--for torch` spells the list as TORCH_CUDA_ARCH_LIST, which the step translates for any project.
ARG BASE=pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel
FROM $BASE AS build
COPY buildprep /usr/local/bin/
WORKDIR /src
COPY . .
# A step sees neither its memory limit nor a GPU.
ARG BUILDPREP_MEMORY
ARG TORCH_CUDA_ARCH_LIST
# The mount outlives the step, also one that fails, and keeps each compiled kernel for the next build.
RUN --mount=type=cache,target=/root/.cache/buildprep \
    buildprep run --cache /root/.cache/buildprep/kernels --report /out/build.html -- pip wheel --no-build-isolation --no-deps -w /out .

FROM scratch AS wheels
COPY --from=build /out /
