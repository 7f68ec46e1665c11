#!/usr/bin/env bash
# Usage: tools/test_arm.sh [rust] [python [PYTEST ARGUMENT...]]        (default: both)
#
# Builds hotloop for 64-bit Arm on an x86-64 Debian, and runs its tests under qemu-user. It needs
# micromamba, for an Arm Python and the sources of Rust's standard library, and these packages:
#     apt-get install qemu-user g++-aarch64-linux-gnu
# All else that it installs goes to $ARM_FOLDER, by default build/arm.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=${ARM_FOLDER:-$PWD/build/arm}
version=3.11
triple=aarch64-unknown-linux-gnu
emulator="qemu-aarch64 -L /usr/aarch64-linux-gnu"
python=$folder/python/bin/python$version
packages=$folder/python/lib/python$version/site-packages
[ $# -gt 0 ] || set -- rust python

for program in micromamba qemu-aarch64 aarch64-linux-gnu-g++; do
  command -v $program >/dev/null || { echo "$program is missing: see the top of $0" >&2 && exit 2; }
done

if [ ! -e "$folder/installed" ]; then
  rm -rf "$folder/rust" "$folder/python"
  create=(micromamba create --quiet --yes --channel conda-forge)
  "${create[@]}" --prefix "$folder/rust" --no-deps "rust-src=$(rustc --version | cut -d' ' -f2)"
  "${create[@]}" --prefix "$folder/python" --platform linux-aarch64 python=$version libstdcxx
  "${PYTHON:-python3}" -m pip install --quiet --upgrade --target "$packages" --only-binary=:all: \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 --python-version $version -r requirements/arm.txt
  # The system cannot start an Arm program by itself, so child processes go through this script.
  mv "$python" "$python.arm"
  printf '#!/bin/sh\nexec %s -0 "$0" "%s" "$@"\n' "$emulator" "$python.arm" >"$python"
  chmod +x "$python"
  mkdir -p "$folder/compilers"
  ln -sf "$(command -v aarch64-linux-gnu-g++)" "$folder/compilers/g++"
  for name in cc gcc; do ln -sf "$(command -v aarch64-linux-gnu-gcc)" "$folder/compilers/$name"; done
  touch "$folder/installed"
fi
echo "$PWD/python" >"$packages/hotloop.pth"

# The standard library is built from its sources, so that no second toolchain is needed.
cross() {
  RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$folder/rust/lib/rustlib/src/rust/library \
    CARGO_TARGET_DIR=$folder/target CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$emulator HOTLOOP_TEST_PYTHON=$python \
    PYO3_CROSS_PYTHON_VERSION=$version PYO3_BUILD_EXTENSION_MODULE=1 \
    cargo "$@" -Zbuild-std --target $triple
}

if [ "$1" = rust ]; then
  shift
  # The emulator never reuses an address, and the tests that are left out start their own program again.
  cross test --workspace --exclude hotloop-py --exclude hotloop-rt --tests --no-fail-fast -- \
    --skip is_freed --skip without_threads --skip same_bits::
  cross test --package hotloop-rt --lib
fi
if [ "${1-}" = python ]; then
  shift
  cross build --package hotloop-py --profile quick
  cp "$folder/target/$triple/quick/lib_hotloop.so" \
    "python/hotloop/_hotloop.cpython-${version/./}-aarch64-linux-gnu.so"
  missing=$(grep -vxFf requirements/arm.txt requirements/test.txt | grep -o '^[a-z][a-z-]*')
  PATH=$folder/compilers:$PATH HOTLOOP_TEST_MISSING=$missing \
    "$python" -m pytest -o cache_dir="$folder/pytest" "$@"
fi
