#!/usr/bin/env bash
# Installs what is missing on Debian 12: `setup.sh demo` for the example, and plain `setup.sh` for the tests too.
set -euo pipefail

packages=(build-essential clang-19 clang-tools-19 lld-19 llvm-19 libomp-19-dev libhsa-runtime-dev)
if [[ ${1:-} != demo ]]; then
  packages+=(flang-19 hipcc rocm-device-libs sqlite3 git patch libclang-19-dev clang-tidy-19 shellcheck python3-venv)
  packages+=(otf2-tools strace libclang-rt-19-dev)
  packages+=(gcc-12-offload-amdgcn libgomp-plugin-amdgcn1 libtrilinos-kokkos-dev)
  packages+=(gfortran openmpi-bin libopenmpi-dev mpich libmpich-dev slurmd slurmctld slurm-client)
  packages+=(chromium)
  command -v npm >/dev/null || packages+=(npm)
fi
missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  echo "Installing ${missing[*]}" >&2
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq "${missing[@]}" >/dev/null
fi
[[ ${1:-} != demo ]] || exit 0

cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt

cache=${XDG_CACHE_HOME:-$HOME/.cache}/hsaprof-tests
if ! cargo nextest --version >/dev/null 2>&1 && [[ ! -x $cache/nextest/bin/cargo-nextest ]]; then
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$cache/nextest" -c conda-forge cargo-nextest
  else
    cargo install --quiet --locked --root "$cache/nextest" cargo-nextest
  fi
fi

requirements=$(dirname "$0")/requirements.txt
if ! cmp -s "$requirements" "$cache/python/requirements.txt"; then
  python3 -m venv --clear "$cache/python"
  "$cache/python/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$cache/python/"
fi

root=$(dirname "$0")/..
if ! cmp -s "$root/package-lock.json" "$root/node_modules/.installed"; then
  (cd "$root" && npm ci --silent && cp package-lock.json node_modules/.installed)
fi

if ! command -v micromamba >/dev/null; then
  echo "There is no micromamba, so the tests will skip rocm-smi, ROCr 6, and LLVM 22 that needs it." >&2
  exit 0
fi
"$root/scripts/install-llvm.sh" 22 trixie
if [[ ! -e $cache/rocm-smi/lib/librocm_smi64.so ]]; then
  micromamba create --quiet --yes --prefix "$cache/rocm-smi" -c conda-forge rocm-smi=7.0.2
fi
for version in 6.0.2 6.1.0 6.3.3; do
  if [[ ! -e $cache/rocr-$version/lib/libhsa-runtime64.so ]]; then
    micromamba create --quiet --yes --prefix "$cache/rocr-$version" -c conda-forge "rocr-runtime=$version"
  fi
done
