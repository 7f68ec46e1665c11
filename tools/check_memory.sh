#!/usr/bin/env bash
# Runs the Python tests under memory checkers: `asan`, `valgrind`, or by default both.
# It needs gcc's libasan and valgrind. Reports are kept in build/memory/reports.
set -euo pipefail

# cargo calls this script in place of rustc, so that only the crates with `unsafe` are instrumented.
if [[ ${INSTRUMENTING:-} ]]; then
    case ${CARGO_CRATE_NAME:-} in
    hotloop_rt | hotloop_driver | _hotloop)
        flags=(-Zsanitizer=address -Zexternal-clangrt -Cunsafe-allow-abi-mismatch=sanitizer)
        RUSTC_BOOTSTRAP=1 exec "$@" "${flags[@]}" -Copt-level=1
        ;;
    *) exec "$@" ;;
    esac
fi

script=$(realpath "$0")
cd "$(dirname "$script")/.."
python=${PYTHON:-python3}
work=$PWD/build/memory
reports=$work/reports
# Python's own allocator would hide its objects from either checker.
export PYTHONMALLOC=malloc

# gcc's runtime can keep its allocator locked across `fork`, outgrows a Dask worker's memory, and
# refuses the RTLD_DEEPBIND with which NVRTC is opened.
fit_for_asan="not whatever_other_threads_are_doing and not outgrows_its_workers"
fit_for_asan+=" and not among_threads_and_processes and not passes_on_the_double"

asan() {
    INSTRUMENTING=1 RUSTC_WRAPPER=$script PYO3_PYTHON=$python PYO3_BUILD_EXTENSION_MODULE=1 \
        cargo build --quiet -p hotloop-py --profile quick --target-dir "$work/target" || return
    rm -rf "$work/python"
    cp -r python "$work/python"
    cp "$work/target/quick/lib_hotloop.so" "$work"/python/hotloop/_hotloop.*.so || return
    # The runtime's `vfork` crashes on the larger stack from which a module's build starts the C compiler.
    gcc -shared -fPIC -fno-builtin -x c - -o "$work/fork.so" <<<'int fork(void); int vfork(void) { return fork(); }' || return
    # The runtime must find C++'s exceptions as it starts. Python frees little when it exits.
    local pytest=(
        env LD_PRELOAD="$work/fork.so $(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
        ASAN_OPTIONS="verify_asan_link_order=0:detect_leaks=0:allocator_may_return_null=1:malloc_context_size=4:log_path=$reports/asan"
        PYTHONPATH="$work/python" "$python" -m pytest --quiet
    )
    "${pytest[@]}" -k "$fit_for_asan" || return
    # Once more with instrumented shims. Each use of a container is then a call, so no loop has lanes.
    CXXFLAGS=-fsanitize=address "${pytest[@]}" tests/modules/cpp -k "not in_lanes"
}

# Unlike the sanitiser it sees compiled code, but it is too slow for more than a cross-section.
valgrind() {
    command valgrind --quiet --undef-value-errors=no --log-file="$reports/valgrind.%p" \
        --suppressions="$PWD/tools/valgrind.supp" --trace-children=yes --trace-children-skip='*gcc*' \
        --trace-children-skip-by-arg='*_optimizer.py,cython' \
        "$python" -m pytest --quiet tests/functions/language/test_random_programs.py \
        tests/functions/calls/test_{call_lifetimes,typed_containers}.py \
        tests/modules/{bodies/test_cython_bodies,runtime/test_cython_modules}.py::test_as_in_cython
}

rm -rf "$reports"
mkdir -p "$reports"
status=0
for checker in ${*:-asan valgrind}; do
    "$checker" || status=1
done
if grep --recursive --files-with-matches --extended-regexp 'ERROR: |Invalid |Mismatched ' "$reports"; then
    status=1
fi
exit $status
