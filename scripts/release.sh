#!/usr/bin/env bash
# Builds target/dist/hsaprof-VERSION-x86_64.tar.gz, for any Linux with glibc 2.28 or later, and checks that.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/old-glibc.sh
source scripts/old-glibc.sh
build=$(realpath -m "${CARGO_TARGET_DIR:-target/dist/build}")
export HSAPROF_AGENT_TARGET_DIR=$build/agent
cargo build --locked --release --target-dir "$build"
built=$build/release
agent=$HSAPROF_AGENT_TARGET_DIR/x86_64-unknown-linux-gnu/agent/libhsaprof.so

for file in "$built/hsaprof" "$agent"; do
  newest=$(readelf --version-info "$file" | grep -o 'GLIBC_[0-9.]*' | cut -c7- | sort -V | tail -1)
  if [[ $(printf '%s\n' "$newest" $glibc | sort -V | tail -1) != "$glibc" ]]; then
    echo "$file needs glibc $newest." >&2
    exit 1
  fi
  if readelf --dynamic "$file" | grep -E 'RPATH|RUNPATH' >&2; then
    echo "$file looks for libraries on the machine that built it." >&2
    exit 1
  fi
done
# The old loader and libc themselves must accept it.
old=$tools/x86_64-conda-linux-gnu/sysroot/lib64
version=$(LD_BIND_NOW=1 LD_PRELOAD=$agent "$old/ld-linux-x86-64.so.2" --library-path "$old:$tools/lib" "$built/hsaprof" --version)

name=hsaprof-${version#hsaprof }-x86_64
root=target/dist/$name
rm -rf "$root"
mkdir -p "$root"/{bin,share/{man/man1,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/hsaprof}}
install -s "$built/hsaprof" "$root/bin/"
cp -r README.md CONTRIBUTING.md LICENSE docs "$root/share/doc/hsaprof/"
"$built/hsaprof" man >"$root/share/man/man1/hsaprof.1"
"$built/hsaprof" completions bash >"$root/share/bash-completion/completions/hsaprof"
"$built/hsaprof" completions zsh >"$root/share/zsh/site-functions/_hsaprof"
"$built/hsaprof" completions fish >"$root/share/fish/vendor_completions.d/hsaprof.fish"
tar -C target/dist -czf "$root.tar.gz" "$name"
echo "Wrote $root.tar.gz, which needs glibc $glibc."
