#!/usr/bin/env bash
# Installs what is missing, then runs every check. CONTRIBUTING.md describes the tiers.
set -euo pipefail
cd "$(dirname "$0")/.."

# A failure leaves no step running in the background.
trap wait EXIT

# Runs a command, and says how long it took.
step() {
  local began=$SECONDS
  "$@"
  echo "== $* took $((SECONDS - began)) s" >&2
}

# The build needs only a C compiler, and the set-up mostly waits for the network and the disk.
command -v cc >/dev/null || scripts/setup.sh demo
step cargo test --quiet --locked --no-run &
building=$!
step scripts/setup.sh
PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/hsaprof-tests/nextest/bin

installs=(scripts/check-install.sh --with-archive)
if ! command -v micromamba >/dev/null; then
  echo "SKIPPED the tests with LLVM 22 and the release archive: they need ROCr 6 and glibc 2.28, from micromamba" >&2
  [[ -z ${HSAPROF_TEST_NO_SKIPS:-} ]]
  installs=(scripts/check-install.sh)
fi

# The installs use the cores that the build and the linters leave idle. The tests wait for all, since some are timed.
step "${installs[@]}" &
installing=$!
wait $building
step scripts/lint.sh
wait $installing

step cargo nextest run --locked
if command -v micromamba >/dev/null; then
  step env HSAPROF_TEST_LLVM=22 cargo nextest run --locked --profile llvm-22
fi
