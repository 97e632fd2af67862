#!/usr/bin/env bash
# Builds hsaprof and the example Jacobi solver, and profiles it. Arguments go to hsaprof.
set -euo pipefail
cd "$(dirname "$0")/.."
out=target/demo
mkdir -p "$out"

if [[ -r /dev/kfd && -w /dev/kfd ]]; then
  build=(amdclang --offload-arch=native)
  run=(env)
  where="This ran on the GPUs of this machine."
else
  scripts/setup.sh demo
  build=(clang-19 --offload-arch=gfx90a -nogpulib -lomptarget.devicertl "-Wl,-rpath,/usr/lib/llvm-19/lib")
  run=(cargo run --quiet --release --package kfdsim --example kfdsim -- --)
  where="This machine has no AMD GPU, so this ran on the simulator: the times are made up, and kernels do not compute."
fi

cargo build --release
"${build[@]}" -O2 -g -fopenmp examples/jacobi_naive.c -lm -o "$out/jacobi"
"${run[@]}" "${CARGO_TARGET_DIR:-target}/release/hsaprof" -d "$out" -o jacobi "$@" -- "$out/jacobi"
echo "$where" >&2
