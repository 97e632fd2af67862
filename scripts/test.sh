#!/usr/bin/env bash
# Installs what is missing, then runs every check.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
scripts/lint.sh
cargo test --locked --no-fail-fast
if command -v micromamba >/dev/null; then
  # These modules test what no compiler has a part in.
  HSAPROF_TEST_LLVM=22 cargo test --locked --no-fail-fast --test simulated --test gpu -- \
    --skip attach:: --skip command_line:: --skip disks:: --skip jobs:: --skip outputs:: --skip page:: --skip plain_hsa::
else
  echo "SKIPPED the tests with LLVM 22: its code needs ROCr 6, which comes from micromamba" >&2
fi
scripts/check-install.sh
