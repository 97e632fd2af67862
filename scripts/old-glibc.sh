# shellcheck shell=bash
# Sourced by other scripts. From here on, cargo builds for glibc $glibc, with the tools in $tools.
glibc=2.28
tools=${XDG_CACHE_HOME:-$HOME/.cache}/hsaprof-tests/glibc-$glibc
compiler=$tools/bin/x86_64-conda-linux-gnu-gcc
[[ -x $compiler ]] || micromamba create --quiet --yes --prefix "$tools" -c conda-forge gcc_impl_linux-64=13 "sysroot_linux-64=$glibc"
# That compiler would write its own folder into all that it links.
sed -i 's/%{!static:-rpath [^}]*}//' "$("$compiler" -print-file-name=specs)"
export CC=$compiler CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$compiler
