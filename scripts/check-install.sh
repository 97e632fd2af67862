#!/usr/bin/env bash
# check-install.sh [--with-archive] [--with-package]
#
# Installs hsaprof from a git URL and, if asked, from the archive that release.sh makes and from its package. Each must
# give one executable that profiles the example, and opens no file of the sources or the build. Git and the package
# must both have every file that the build reads.
set -euo pipefail
cd "$(dirname "$0")/.."

with_archive=false
with_package=false
for option in "$@"; do
  case $option in
  --with-archive) with_archive=true ;;
  --with-package) with_package=true ;;
  *)
    echo "check-install.sh has no option $option. It has --with-archive and --with-package." >&2
    exit 2
    ;;
  esac
done

# This is about packaging, so it saves the minutes of optimizing each build.
target=$(realpath -m "${CARGO_TARGET_DIR:-target}/install")
export CARGO_TARGET_DIR=$target CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off
export CARGO_PROFILE_AGENT_LTO=off HSAPROF_AGENT_TARGET_DIR=$target/agent
# With one toolchain, all the builds share their dependencies.
# shellcheck source=scripts/old-glibc.sh
if $with_archive; then source scripts/old-glibc.sh; fi

scripts/demo.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp target/demo/jacobi "$scratch"

# Cargo lists what a build has read beside the executable.
read -ra inputs <"$target/release/hsaprof.d"
mapfile -t read_paths < <(realpath -m --relative-to=. "${inputs[@]:1}" | grep -v -e '^target/' -e '^\.\./')
git ls-files -- "${read_paths[@]}" | sort >"$scratch/sources"
[[ " ${read_paths[*]} " == *" src/lib.rs "* ]]
if git ls-files --others -- "${read_paths[@]}" | grep . >&2; then
  echo "The build reads these files, and git lacks them." >&2
  exit 1
fi
cargo package --quiet --allow-dirty --list --package hsaprof | sort >"$scratch/packaged"
if comm -23 "$scratch/sources" "$scratch/packaged" | grep . >&2; then
  echo "The build reads these files, and the package lacks them. Add them to \`include\` in Cargo.toml." >&2
  exit 1
fi

# Cargo takes a git checkout for unchanged, and installs the build above. The list of files stands in for a second build.
git clone --quiet . "$scratch/clone"
cargo install --quiet --locked --target-dir "$target" --root "$scratch/from-git" --git "file://$scratch/clone"
rm -rf "$scratch/clone"
roots=(from-git)

if $with_package; then
  cargo package --quiet --allow-dirty --no-verify --package hsaprof --target-dir "$scratch/packed"
  tar -xf "$scratch"/packed/package/hsaprof-*.crate -C "$scratch/packed"
  cargo install --quiet --locked --target-dir "$target" --root "$scratch/from-package" --path "$scratch"/packed/hsaprof-*/
  rm -rf "$scratch/packed"
  roots+=(from-package)
fi

if $with_archive; then
  rm -f target/dist/hsaprof-*.tar.gz
  scripts/release.sh
  mkdir "$scratch/from-archive"
  tar -xf target/dist/hsaprof-*.tar.gz -C "$scratch/from-archive" --strip-components=1
  # The archive is not optimized, so nobody must take it for a release.
  rm -r target/dist/hsaprof-*
  roots+=(from-archive)
fi

sources=$PWD/src
cd "$scratch"
for root in "${roots[@]}"; do
  [[ $(ls "$root/bin") == hsaprof ]]
  profile=("$root/bin/hsaprof" -o "$root/run" -- ./jacobi 32 7)
  TMPDIR=$scratch/$root "$target/release/examples/kfdsim" -- strace -f -e trace=%file -o opened "${profile[@]}" &>/dev/null
  grep -q 'run_results\.db' opened
  if grep -F -e "$sources" -e "$target" opened | grep -v kfdsim >&2; then
    echo "The executable installed ${root/-/ } needs these files of its build." >&2
    exit 1
  fi
  [[ $(sqlite3 "$root/run_results.db" "SELECT count(*) FROM hsaprof_kernels WHERE file LIKE '%/jacobi_naive.c'") == 7 ]]
  echo "The executable installed ${root/-/ } works."
done
