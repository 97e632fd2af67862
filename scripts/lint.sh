#!/usr/bin/env bash
# Runs each language's linter, and checks that the bindings are those of hsa-headers/.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=${XDG_CACHE_HOME:-$HOME/.cache}/hsaprof-tests/python/bin:$PATH

before=$(cksum src/sys/bindings.rs)
LIBCLANG_PATH=/usr/lib/llvm-19/lib cargo clippy --quiet --no-default-features --features agent,regenerate-bindings -- -D warnings
if [[ $(cksum src/sys/bindings.rs) != "$before" ]]; then
  echo "src/sys/bindings.rs was out of date, and has been regenerated. Commit it." >&2
  exit 1
fi
cargo fmt --all --check
cargo clippy --quiet --workspace --all-targets -- -D warnings
cargo clippy --quiet --package kfdsim --features driver -- -D warnings

shellcheck .ci/run scripts/*.sh
node_modules/.bin/eslint --max-warnings 0
node_modules/.bin/tsc
sqlfluff lint --nocolor src
fortitude check --quiet tests gpu-tests
ruff check --quiet --no-cache tests
clang-tidy-19 --quiet hsa-headers/*.h -- -x c
clang-tidy-19 --quiet examples/*.c tests/programs/{,advice/,harm/}*.{c,cpp} tests/programs/attach/*.c tests/programs/newer_rocr/*.cpp gpu-tests/programs/*.cpp -- -fopenmp -isystem /usr/include/trilinos
smi=${XDG_CACHE_HOME:-$HOME/.cache}/hsaprof-tests/rocm-smi/include
[[ ! -d $smi ]] || clang-tidy-19 --quiet tests/programs/smi/*.c -- -fopenmp -isystem "$smi"
clang-tidy-19 --quiet benches/overhead/*.cpp -- -DAMD_INTERNAL_BUILD
clang-tidy-19 --quiet tests/programs/mpi/*.c -- -fopenmp -isystem /usr/include/x86_64-linux-gnu/mpich
clang-tidy-19 --quiet tests/programs/*.cl -- --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib
hipcc -fsyntax-only -std=c++17 -Wall -Wextra -Werror -Wno-unused-command-line-argument --offload-arch=gfx90a tests/programs/{,attach/}*.hip
if [[ -e /usr/include/rccl/rccl.h ]]; then
  hipcc -fsyntax-only -std=c++17 -Wall -Wextra -Werror -Wno-unused-command-line-argument --offload-arch=gfx90a tests/programs/unstable/*.hip
fi
echo "The linters found nothing."
