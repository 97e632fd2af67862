#!/usr/bin/env bash
# install-llvm.sh VERSION SOURCE_SUITE
#
# Unpacks Debian's clang and flang of one version into the tests' cache, since the offload packages of two versions
# conflict. Debian packages no OpenMP device runtime after LLVM 21, so this builds one from the source package in
# SOURCE_SUITE.
set -euo pipefail

version=$1
source_suite=$2
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/hsaprof-tests/llvm-$version
llvm=$prefix/usr/lib/llvm-$version
system_libraries=$prefix/usr/lib/x86_64-linux-gnu
device_runtime=$llvm/lib/amdgcn-amd-amdhsa/libompdevice.a
[[ ! -e $prefix/complete ]] || exit 0

echo "Installing LLVM $version into $prefix" >&2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

unpack_packages() {
  local names=(
    "clang-$version" "clang-tools-$version" "flang-$version" "lld-$version" "llvm-$version"
    "llvm-$version-linker-tools" "libllvm$version" "libclang-cpp$version" "libclang-common-$version-dev"
    "libclang-rt-$version-dev"
    "libflang-$version-dev" "libmlir-$version" "libomp-$version-dev" "liboffload-$version" "liboffload-$version-dev"
  )
  apt-get download -qq -o APT::Sandbox::User=root "${names[@]}"
  rm -rf "$prefix"
  mkdir -p "$system_libraries"
  for package in *.deb; do
    dpkg --extract "$package" "$prefix"
  done
  # The tools look for their libraries beside themselves.
  find "$system_libraries" -maxdepth 1 -type f -name '*.so.*' -exec ln -sf {} "$llvm/lib/" ';'
  # All versions share the system's libomp.
  ln -sf /usr/lib/x86_64-linux-gnu/libomp.so.5 "$system_libraries/"
}

# Takes the newest source archive that the mirror has. This uses package lists of its own, and leaves the system's
# sources as they are.
download_source() {
  local package=llvm-toolchain-$version mirror release
  # shellcheck disable=SC2016 # The field's name is for apt.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | tail -1)
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $source_suite main" >sources.list
  mkdir -p lists/partial
  local options=(
    -qq -o APT::Sandbox::User=root -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
  )
  apt-get "${options[@]}" update
  for release in $(apt-cache "${options[@]}" showsrc "$package" | sed -n 's/^Version: //p' | sort -rV); do
    if apt-get "${options[@]}" source --download-only --tar-only "$package=$release" >/dev/null; then return; fi
  done
  echo "The mirror has no source of $package in $source_suite." >&2
  return 1
}

build_device_runtime() {
  download_source
  tar --extract --file llvm-toolchain-*.orig.tar.xz --strip-components=1 --wildcards --no-wildcards-match-slash \
    '*/openmp/device' '*/offload/include' '*/libc/shared' '*/llvm/include/llvm/Frontend/OpenMP'
  "$llvm/bin/clang++" -c -std=c++17 -O3 --target=amdgcn-amd-amdhsa -flto -fvisibility=hidden -nogpulib -nostdlibinc \
    -fno-rtti -fno-exceptions -fconvergent-functions -mllvm -vectorize-slp=false -Xclang -mcode-object-version=none \
    -DSHARED_SCRATCHPAD_SIZE=512 -w -Iopenmp/device/include -Ioffload/include -Illvm/include -Ilibc openmp/device/src/*.cpp
  "$llvm/bin/clang++" --target=amdgcn-amd-amdhsa -nostdlib -flto -r -Wl,--lto-emit-llvm ./*.o -o runtime.bc
  mkdir -p "$(dirname "$device_runtime")"
  "$llvm/bin/llvm-ar" rcs "$device_runtime" runtime.bc
}

unpack_packages
[[ -e $device_runtime ]] || build_device_runtime
touch "$prefix/complete"
