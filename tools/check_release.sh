#!/usr/bin/env bash
# Usage: tools/check_release.sh [wheel] [sdist] [git]        (default: all three)
#
# Builds each form of the package for $PYTHON, the first two into dist/. Each is installed in a clean
# environment outside the checkout, where the README's examples then run with no compiler on PATH.
# The git form installs the last commit, not the working tree.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
[ $# -gt 0 ] || set -- wheel sdist git

"$python" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet 'maturin[zig]>=1.9.4,<2'
maturin() { (cd "$root" && PATH="$work/tools/bin:$PATH" command maturin "$@"); }

awk '/^```/ { keep = $0 == "```python"; next } keep' "$root/README.md" >"$work/readme.py"

for form in "$@"; do
  case $form in
    wheel)
      maturin build --release --locked --zig --compatibility manylinux_2_28 \
        --interpreter "$work/tools/bin/python" --out "$work/wheel-built" ;;
    sdist) maturin sdist --out "$work/sdist-built" ;;
    git) ;;
    *) echo "unknown form '$form': use wheel, sdist or git" >&2 && exit 2 ;;
  esac
  package="git+file://$root"
  if [ "$form" != git ]; then
    package=$(echo "$work/$form-built"/*)
    mkdir -p "$root/dist" && cp "$package" "$root/dist"
  fi
  "$python" -m venv "$work/$form"
  "$work/$form/bin/pip" install --quiet "$package"
  clean=(env -i -C "$work" PATH="$work/$form/bin" HOME="$work/$form")
  "${clean[@]}" hotloop info
  # A warning would mean, for one, that the optimiser could not start.
  "${clean[@]}" HOTLOOP_TIER=optimized python -W error readme.py
  echo "$form: the README's examples ran"
done
