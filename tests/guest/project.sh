# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# A small CUDA project and an image that builds it. The image has the real nvcc and g++ with LONG=1, and otherwise the tests' small nvcc.

project=/srv/project
offline=(--network none --pull never)

# add_to_image PATH..: with the libraries that each needs.
add_to_image() {
  { printf '%s\n' "$@" && { ldd "$@" 2>/dev/null | grep -oP '^\s.*?\K/\S+' || true; }; } | sort -u | xargs cp -rL --parents -t /srv/toolchain
}

build_toolchain() {
  mkdir -p /srv/toolchain/{bin,tmp,cuda/{bin,nvvm,include}}
  chmod 1777 /srv/toolchain/tmp
  cp /bin/busybox /srv/toolchain/bin
  for name in cat sleep test ls env rm tail; do ln -s busybox "/srv/toolchain/bin/$name"; done
  add_to_image /bin/sh /bin/bash /usr/bin/make /usr/lib/*/libdl.so.2
  if [[ -n $LONG ]]; then
    cp -a /payload/cuda /srv/toolchain
    # The guest's glibc declares these too, and is newer than this toolkit.
    sed -Ei 's/((sin|cos)pif?\((double|float) x\));/\1 noexcept(true);/' /srv/toolchain/cuda/targets/*/include/crt/math_functions.h
    add_to_image /usr/bin/{gcc,g++,as} /usr/libexec/gcc/*/*/cc1plus /usr/lib/gcc/*/*/include /usr/include /usr/lib/*/lib{pthread.so.0,rt.so.1,stdc++.so.6,gcc_s.so.1}
  else
    touch /srv/toolchain/cuda/{bin/nvcc.profile,nvvm/libdevice,include/cuda_runtime.h}
    cp /payload/nvcc /srv/toolchain/cuda/bin
    add_to_image /payload/nvcc
  fi
}

import_with() { tar -cC /srv/toolchain . | "$1" import -c 'ENV PATH=/cuda/bin:/usr/bin:/bin' - toolchain; }

# A project of two kernels for two GPUs, and a Docker with nothing but the image.
prepare() {
  [[ -d /srv/toolchain ]] || build_toolchain
  grep -qs "snapshotter\": ${containerd_store:=false}" /etc/docker/daemon.json || configure_docker "$containerd_store"
  docker image inspect toolchain >/dev/null || import_with docker
  buildprep govern start --containers
  rm -rf $project /srv/kept
  install -d -o runner -m 777 $project /srv/kept
  cd $project || exit
  for name in a b; do echo "__global__ void $name(int *p) { *p = $RANDOM; }" >$name.cu; done
  echo 'int host() { return 1; }' >host.cpp
  printf 'kernels: a.o b.o %s\n\tcat a.o b.o >$@\n%%.o: %%.cu\n\tnvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c $<\n' "${LONG:+host.o}" >Makefile
  printf 'FROM toolchain AS build\nCOPY *.cu *.cpp Makefile /src/\nWORKDIR /src\nRUN make -j2\nFROM scratch AS wheels\nCOPY --from=build /src/kernels /\n' >Dockerfile
  compiles=$((2 + ${#LONG}))
}

# The small nvcc's objects are text.
targets_of() { if [[ -n $LONG ]]; then buildprep check "$1"; else cat "$1"; fi | grep -ao 'sm_[0-9]*' | sort -u | xargs; }

# An earlier build found that b takes ten hours.
write_profile() { echo '{"version":2,"projects":{"torch":{"cicc":{"b 90":[100,50,1000,36000000,0]}}}}' | install -o runner /dev/stdin /srv/kept/profile.json; }

forget_layers() { docker builder prune -af; }
