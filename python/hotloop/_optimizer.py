"""The optimiser's process: turns LLVM text into an object file or assembly, through llvmlite.

It is run as ``python -I -S _optimizer.py FOLDER...`` and looks for llvmlite in those folders. It
imports nothing of hotloop. ``crates/rt/src/optimiser/channel.rs`` describes its descriptors and
their records.
"""

from __future__ import annotations

import _thread
import faulthandler
import fcntl
import gc
import mmap
import os
import struct
import sys

_REQUESTS, _REPLIES, _BELL = 3, 4, 5
_OBJECT, _ASSEMBLY, _HURRY, _WITHDRAW = range(4)
_SUCCEEDED, _FAILED = range(2)
_HEADER = struct.Struct("<QQQ")
_PAGE = 4096
_LEVELS = {"sse4": "x86-64-v2", "avx2": "x86-64-v3", "avx512": "x86-64-v4"}


class _Compiler:
    """LLVM, set up for code that is vectorised already."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm  # type: ignore[import-untyped, unused-ignore]

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # LLVM would turn a select that a loop waits for into a branch, which data seldom favours.
        llvm.set_option("hotloop", "-x86-cmov-converter=false")
        self._llvm = llvm
        self._tuning = f'"tune-cpu"="{llvm.get_host_cpu_name()}"'
        target = llvm.Target.from_triple("x86_64-unknown-linux-gnu")
        self._machines = {
            name: target.create_target_machine(cpu=level, opt=2, reloc="pic", codemodel="small")
            for name, level in _LEVELS.items()
        }

    def compile(self, kind: int, request: bytes) -> bytes:
        isa, _, text = request.decode().partition("\n")
        text = text.replace('"tune-cpu"="generic"', self._tuning)
        machine, llvm = self._machines[isa], self._llvm
        # A context never frees its constants and types, so each module has its own.
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.verify()
            # The simplification pipeline is all of -O2 but the inliner, the vectorisers and
            # unrolling by a factor, which would only repeat hotloop's work.
            with llvm.create_pipeline_tuning_options(speed_level=2) as options:
                for function in module.functions:
                    if function.is_declaration:
                        continue
                    # Each run leaves hooks in its builder, which would slow every later one.
                    with (
                        llvm.create_pass_builder(machine, options) as builder,
                        builder.getFunctionPassManager() as passes,
                    ):
                        passes.run(function, builder)
            if kind == _ASSEMBLY:
                return str(machine.emit_assembly(module)).encode()
            return bytes(machine.emit_object(module))


class _Queue:
    """The requests that have been read and not yet compiled, oldest first."""

    def __init__(self) -> None:
        self._offset = 0
        self._urgent: dict[int, tuple[int, bytes]] = {}
        self._background: dict[int, tuple[int, bytes]] = {}

    def take(self) -> tuple[int, int, bytes] | None:
        """The ticket, kind and text of the request to compile next."""
        self._read()
        queue = self._urgent or self._background
        if not queue:
            return None
        ticket = next(iter(queue))
        return ticket, *queue.pop(ticket)

    def _read(self) -> None:
        first_page = self._offset - self._offset % _PAGE
        size = os.fstat(_REQUESTS).st_size
        while (start := self._offset + _HEADER.size) <= size:
            ticket, kind, length = _HEADER.unpack(os.pread(_REQUESTS, _HEADER.size, self._offset))
            if start + length > size:
                break
            self._offset = start + length
            if kind == _WITHDRAW:
                self._urgent.pop(ticket, None)
                self._background.pop(ticket, None)
            elif kind != _HURRY:
                self._background[ticket] = kind, os.pread(_REQUESTS, length, start)
            elif ticket in self._background:
                self._urgent[ticket] = self._background.pop(ticket)
        if finished := self._offset - self._offset % _PAGE - first_page:
            with mmap.mmap(_REQUESTS, finished, offset=first_page) as pages:
                pages.madvise(mmap.MADV_REMOVE)


class _Replies:
    """The writing end of the replies."""

    def __init__(self) -> None:
        self._count = memoryview(mmap.mmap(_REPLIES, _PAGE)).cast("Q")
        self._file = open(_REPLIES, "ab")  # noqa: SIM115

    def send(self, ticket: int, kind: int, body: bytes) -> None:
        self._file.write(_HEADER.pack(ticket, kind, len(body)) + body)
        self._file.flush()
        self._count[0] += 1
        os.set_blocking(_BELL, False)
        try:
            os.write(_BELL, b"!")
        except BlockingIOError:
            pass  # It is ringing already.
        os.set_blocking(_BELL, True)


def _end_with_client() -> None:
    """Runs on a thread of its own, so that it can act in the middle of a compilation."""
    fcntl.lockf(_REQUESTS, fcntl.LOCK_EX)
    os._exit(0)


def _close_inherited() -> None:
    """Closes what the client could not on an old kernel, where trying every number is slow."""
    if os.path.isdir("/proc/self/fd"):
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor > _BELL:
                os.closerange(descriptor, descriptor + 1)


def _serve() -> None:
    _close_inherited()
    _thread.start_new_thread(_end_with_client, ())
    faulthandler.enable()
    sys.path += [folder for folder in sys.argv[1:] if folder not in sys.path]
    gc.disable()
    compiler = _Compiler()
    gc.freeze()
    gc.enable()
    os.chdir("/")
    queue, replies = _Queue(), _Replies()
    while os.read(_BELL, _PAGE):
        while request := queue.take():
            ticket, kind, text = request
            try:
                reply = _SUCCEEDED, compiler.compile(kind, text)
            except RuntimeError as error:
                reply = _FAILED, str(error).encode()
            replies.send(ticket, *reply)


if __name__ == "__main__":
    _serve()
    os._exit(0)
