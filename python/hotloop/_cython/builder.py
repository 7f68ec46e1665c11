"""Runs jobs side by side, and says how each went."""

from __future__ import annotations

import importlib.machinery
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import TextIO

from hotloop import CompileError, get_num_threads
from hotloop._cython import module
from hotloop._cython.extras import write as write_extras
from hotloop._cython.jobs import Job
from hotloop._cython.report import describe


@dataclass(frozen=True)
class _Outcome:
    #: Nothing if the module was up to date.
    built: module.Built | None
    seconds: float


def _run(job: Job, force: bool, extras: module.Extras) -> _Outcome:
    start = time.perf_counter()
    built = None
    if force or not module.is_current(job.folder, job.stem, job.source, job.name, job.options):
        headers = job.source.with_suffix("")
        built = module.build(job.source, job.name, job.options, headers=headers, extras=extras)
        job.folder.mkdir(parents=True, exist_ok=True)
        module.write(built, job.folder, job.stem)
        write_extras(built, job.folder, job.stem)
    return _Outcome(built, time.perf_counter() - start)


def _say(text: str, file: TextIO) -> None:
    """A path can have bytes that are not text, or letters that the terminal lacks."""
    encoding = file.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


def _warn_if_shadowed(job: Job) -> None:
    """Python prefers a package, and then an extension module, to a `.py` file."""
    rivals = [f"{job.stem}{suffix}" for suffix in importlib.machinery.EXTENSION_SUFFIXES]
    for rival in [f"{job.stem}/__init__.py", *rivals]:
        if (job.folder / rival).exists():
            shadow = f"{job.folder / rival} shadows {job.loader}"
            print(f"hotloop: warning: {shadow}; remove it to import the build", file=sys.stderr)


def build_all(
    jobs: Sequence[Job],
    *,
    force: bool = False,
    workers: int | None = None,
    quiet: bool = False,
    report: bool = False,
    annotate: bool = False,
    stubs: bool = False,
) -> int:
    """Build what is out of date, and return how many failed. One failure stops no other job."""
    failures, extras = 0, module.Extras(listing=annotate, stubs=stubs)
    force = force or report or annotate or stubs
    # The longest jobs start first, so that none is left running alone at the end.
    by_size = sorted(jobs, key=lambda job: -job.source.stat().st_size)
    pool = ThreadPoolExecutor(workers or get_num_threads())
    try:
        futures = {pool.submit(_run, job, force, extras): job for job in by_size}
        for count, future in enumerate(as_completed(futures), 1):
            job = futures[future]
            progress = f"[{count}/{len(jobs)}] {job.source}"
            try:
                outcome = future.result()
            except (CompileError, OSError) as error:
                failures += 1
                print(f"{progress} failed\n{error}", file=sys.stderr, flush=True)
                continue
            if not quiet:
                done = f"-> {job.loader} ({outcome.seconds:.2f} s)"
                _say(f"{progress} {done if outcome.built else 'is up to date'}", sys.stdout)
            if report and outcome.built:
                _say(describe(outcome.built), sys.stdout)
            _warn_if_shadowed(job)
    finally:
        pool.shutdown(cancel_futures=True)
    return failures
