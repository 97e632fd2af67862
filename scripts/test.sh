#!/usr/bin/env bash
# Installs what is missing, then runs every check.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
scripts/lint.sh
cargo test --locked --no-fail-fast
scripts/check-install.sh
