#!/usr/bin/env bash
# Usage: tools/check_release.sh [wheel] [sdist] [git]        (default: all three)
#
# Builds each form of the package for $PYTHON, the first two into dist/. Each is installed in a clean
# environment outside the checkout, with no compiler on PATH. There the README's examples run, mypy
# checks a user's code, and examples/package is built, installed and run.
# The git form installs the last commit, not the working tree.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
export PIP_DISABLE_PIP_VERSION_CHECK=1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
[ $# -gt 0 ] || set -- wheel sdist git

"$python" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet 'maturin[zig]>=1.9.4,<2' mypy
"$work/tools/bin/pip" install --quiet --target "$work/setuptools" setuptools
maturin() { (cd "$root" && PATH="$work/tools/bin:$PATH" command maturin "$@"); }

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
  "${clean[@]}" HOTLOOP_TIER=optimized PYTHONWARNINGS=error \
    python "$root/tools/run_examples.py" "$root/README.md"
  cp "$root/tools/typed_use.py" "$work"
  "${clean[@]}" "$work/tools/bin/mypy" --strict --python-executable "$work/$form/bin/python" typed_use.py
  # Without isolation, the hotloop that builds it is this one and not the index's.
  cp -r "$root/examples/package" "$work/$form-package"
  "${clean[@]}" PYTHONPATH="$work/setuptools" \
    pip install --quiet --no-index --no-build-isolation "./$form-package"
  "${clean[@]}" python -W error -m islands
  echo "$form: passed"
done
