#!/usr/bin/env bash
# test-unstable.sh [TEST_ARGUMENT...]
#
# Makes a Debian unstable root with LLVM 21 and the newest LLVM and ROCm, and runs the tests in it with each LLVM.
# It needs root, and keeps about 15 GB in the tests' cache. Delete that folder to follow the archive.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/hsaprof-tests
root=$cache/unstable
cache_in_root=/root/.cache/hsaprof-tests
rocm_packages=(hipcc libamdhip64-dev libhsa-runtime-dev libroctx-dev librocblas-dev librccl-dev libhsa-amd-aqlprofile64-1-dev)
tool_packages=(
  g++ gfortran python3-venv git patch sqlite3 xz-utils procps strace otf2-tools
  openmpi-bin libopenmpi-dev mpich libmpich-dev
)
# The tests that stay out of the root, and what it lacks for them.
declare -A left_out=(
  [page::]="Chromium and Node"
  [long_calls_have_their_energy]="Chromium and Node"
  [a_journal_that_stops_gives]="Chromium and Node"
  [a_kernel_that_never_finished]="Chromium and Node"
  [a_thousand_unmarked_steps]="Chromium and Node"
  [a_slow_step_names_the_rank]="Chromium and Node"
  [a_suite_fails_until]="Chromium and Node"
  [sarif_is_valid]="the validator that scripts/setup.sh installs"
  [sanitizers_find_nothing]="LLVM 19's sanitizers"
  [models::]="GCC's offload compiler and Kokkos"
  [slurm]="Slurm"
  [a_container_that]="a mount namespace, which a chroot cannot make"
  [_with_llvm_19]="LLVM 19"
  [reaches_another_node]="Open MPI 4, whose way to other nodes it imitates"
)

if ((EUID != 0)); then
  echo "$0 needs root, to make a Debian root and to enter it." >&2
  exit 2
fi

# Runs a command in the root. The repository and the build folder have the same paths there as here.
in_root() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount bash -euc '
    root=$1 build=$2
    for folder in /proc /sys /dev "$PWD" "$build"; do
      mkdir -p "$root$folder"
      mount --rbind "$folder" "$root$folder"
    done
    exec chroot "$root" env --chdir="$PWD" --unset=XDG_CACHE_HOME HOME=/root DEBIAN_FRONTEND=noninteractive "${@:3}"
  ' in_root "$root" "$build_folder" "$@"
}

# The newest version for which unstable has the offload runtime.
newest_llvm() {
  # shellcheck disable=SC2016 # The field's name is for apt.
  in_root apt-get indextargets --format '$(FILENAME)' 'Release: sid' 'Created-By: Packages' |
    while read -r list; do in_root /usr/lib/apt/apt-helper cat-file "$list"; done |
    sed -n 's/^Package: liboffload-\([0-9]*\)-dev$/\1/p' | sort -n | tail -1
}

make_root() {
  local mirror newest
  command -v mmdebstrap >/dev/null || { apt-get update -qq && apt-get install -y -qq mmdebstrap >/dev/null; }
  # shellcheck disable=SC2016 # The field's name is for apt.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | tail -1)
  rm -rf --one-file-system "$root"
  mmdebstrap --quiet --variant=apt --aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Check-Date "false"' \
    sid "$root" "deb $mirror sid main" "deb $mirror experimental main"
  in_root apt-get update -qq
  newest=$(newest_llvm)
  local install=(apt-get install -y -qq --no-install-recommends)
  # The system's clang brings the libraries that every unpacked LLVM needs.
  in_root "${install[@]}" "clang-$newest" "libomp-$newest-dev" "${tool_packages[@]}" >/dev/null
  in_root "${install[@]}" -t experimental "${rocm_packages[@]}" >/dev/null
  for version in 21 "$newest"; do
    in_root scripts/install-llvm.sh "$version" sid
    # Unstable's tools find their libraries only through the loader's cache.
    echo "$cache_in_root/llvm-$version/usr/lib/x86_64-linux-gnu" >>"$root/etc/ld.so.conf.d/llvm.conf"
  done
  in_root ldconfig
  # The root reaches the network as this machine does, so it trusts the same authorities.
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
  in_root python3 -m venv "$cache_in_root/python"
  in_root "$cache_in_root/python/bin/pip" install --quiet --disable-pip-version-check -r scripts/requirements.txt
  cp -a "$cache/rocr-6.3.3" "$root$cache_in_root/"
  echo "21 $newest" >"$root/llvm-versions"
}

mkdir -p "${CARGO_TARGET_DIR:-target}"
build_folder=$(realpath "${CARGO_TARGET_DIR:-target}")
scripts/setup.sh
[[ -e $root/llvm-versions ]] || make_root
in_root dpkg-query --show "${rocm_packages[@]}"

# The tests are built here, and only the programs that they profile are built in the root.
mapfile -t executables < <(
  cargo test --locked --no-run --test simulated --test gpu --test abi 2>&1 | sed -n 's/^ *Executable .* (\(.*\))$/\1/p'
)
if ((${#executables[@]} == 0)); then
  echo "The tests did not build. \`cargo test --no-run\` says why." >&2
  exit 1
fi
skips=()
for test in "${!left_out[@]}"; do
  echo "SKIPPED ${test%::}: it needs ${left_out[$test]}" >&2
  skips+=(--skip "$test")
done
status=0
for version in $(<"$root/llvm-versions"); do
  in_root "$cache_in_root/llvm-$version/usr/lib/llvm-$version/bin/clang" --version | sed -n 1p
  for executable in "${executables[@]}"; do
    # Open MPI 5's memory hooks would take `mmap` from the simulator.
    # The tests run one at a time, since the root has no nextest to give the timed ones the machine to themselves.
    in_root env "HSAPROF_TEST_LLVM=$version" OMPI_MCA_memory=^patcher RUST_TEST_THREADS=1 "$executable" "${skips[@]}" "$@" || status=1
  done
done
exit $status
