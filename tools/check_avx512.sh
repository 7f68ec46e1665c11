#!/usr/bin/env bash
# Usage: tools/check_avx512.sh VMLINUZ [PYTEST ARGUMENT...]
#
# Runs tests on an emulated CPU with AVX-512, for those who have no real one. It boots the given
# Linux kernel in Bochs, about a hundred times slower than the host. It needs Debian's packages bochs,
# bochs-term, busybox-static, cpio, genisoimage, isolinux and syslinux-common.
set -euo pipefail
kernel=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- tests/test_math.py tests/test_reduction.py
python=${PYTHON:-python3}
work=${WORK:-$PWD/build/avx512}
root=$work/root disc=$work/disc
rm -rf "$work"
mkdir -p "$root"/{bin,dev,proc,sys,tmp,project,packages} "$disc"

# The guest has the interpreter, the tests and what they import, all in memory.
read -r program library packages < <("$python" -c "import os, sys, sysconfig
print(os.path.realpath(sys.executable), *map(sysconfig.get_path, ['stdlib', 'purelib']))")
tar --create --exclude={site-packages,test,'config-*','*.opt-?.pyc'} "$program" "$library" 2>/dev/null | tar --extract -C "$root"
cp -r python/hotloop tests tools pyproject.toml "$root/project"
for name in numpy llvmlite mpmath ml_dtypes {,_}hypothesis sortedcontainers {,_}pytest py.py pluggy iniconfig packaging pygments; do
  cp -r "$packages/$name"* "$root/packages"
done
"$python" -m compileall -q --invalidation-mode unchecked-hash "$root"/{packages,project/hotloop} >/dev/null || true
{ echo "$program" && find "$root" -name '*.so*' -type f; } | xargs ldd 2>/dev/null |
  grep -o '[[:space:]]/[^ ]*' | grep -v -e ":" -e "$root" | sort -u | xargs -I{} cp -L --parents {} "$root" || true
cp "$(command -v busybox)" "$root/bin"
cat >"$root/init" <<EOF
#!/bin/busybox sh
/bin/busybox --install /bin
mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t devtmpfs devtmpfs /dev
export PYTHONPATH=/project:/packages PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
cd /project
$program -c "from hotloop import _hotloop; assert _hotloop.describe_cpu()[1] == 'avx512'" &&
  $program -m pytest --verbose --color=no --tb=short --assert=plain ${*@Q} && echo "all passed"
poweroff -f
EOF
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet --create --format=newc) >"$disc/root"
cp "$kernel" "$disc/linux"
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$disc"
# Bochs misreports the size of the compact register state, and Linux would then turn AVX off.
echo "DEFAULT linux initrd=root console=ttyS0,115200 quiet mitigations=off clearcpuid=xsaves,xsavec" >"$disc/isolinux.cfg"
genisoimage -quiet -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table -o "$work/disc.iso" "$disc"

cd "$work"
cat >bochsrc <<EOF
cpu: model=corei7_skylake_x, ips=2000000000
memory: guest=2048, host=2048
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
display_library: term
speaker: enabled=0
log: bochs.log
EOF
echo continue >commands
touch console
TERM=vt100 bochs -q -f bochsrc -rc commands </dev/null >screen 2>&1 &
tail --pid=$! -n +1 -f console
grep -q "^all passed" console
