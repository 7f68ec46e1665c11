"""The optimiser's process: turns LLVM text into an object file or assembly, through llvmlite.

It is run as ``python -I -S _optimizer.py FOLDER...`` and looks for llvmlite in those folders. It
imports nothing of hotloop. ``crates/rt/src/optimiser/channel.rs`` describes its descriptors and
their records. It uses only what a Python built against glibc 2.17 has, as conda-forge's are: that
leaves out ``os.memfd_create``.

This process keeps the queue, and a child of it runs LLVM. If LLVM crashes or hangs on a request,
only that request fails, and a new child takes the next.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import faulthandler
import fcntl
import gc
import mmap
import os
import select
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ERRORS, _REQUESTS, _REPLIES, _BELL = range(2, 6)
_OBJECT, _ASSEMBLY, _HURRY, _WITHDRAW = range(4)
_SUCCEEDED, _REFUSED, _CRASHED = range(3)
_HEADER = struct.Struct("<QQQ")
_PAGE = 4096
_OLDEST_LLVM = 22

#: For each architecture, LLVM's name of the CPU for each of hotloop's targets.
_CPUS = {
    "aarch64": {"neon": "generic"},
    "x86_64": {"sse4": "x86-64-v2", "avx2": "x86-64-v3", "avx512": "x86-64-v4"},
}

#: This line ends a Cython module's text if its wrappers have bitcode, which follows in hexadecimal.
_BITCODE_MARK = "\n; bitcode "
#: A wrapper is inlined if it has no more lines than the first, or its copies than the second.
_SMALL_LINES, _MOST_INLINED_LINES = 40, 3000

#: LLVM is taken to hang after this much CPU time for a request, and this much for each byte of it.
#: The slowest programs within the limits on sources need a small part of that.
_PATIENCE_SECONDS, _SECONDS_PER_BYTE = 20.0, 2e-4

#: These endings come from outside and say nothing about a request, so it gets a second try.
_KILLED = -_signal.SIGKILL, -_signal.SIGTERM


class _Compiler:
    """LLVM, set up for code that is vectorised already."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm  # type: ignore[import-untyped, unused-ignore]

        # An older one is allowed to be installed, since an older Numba may depend on it.
        if llvm.llvm_version_info[0] < _OLDEST_LLVM:
            raise ImportError(
                f"it needs llvmlite 0.48 or later, with LLVM {_OLDEST_LLVM}, and the installed one "
                f"has LLVM {llvm.llvm_version_info[0]}; upgrade llvmlite, and Numba if you have it"
            )
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        architecture = os.uname().machine
        if architecture == "x86_64":
            # LLVM would make a branch of a select that a loop waits for, which data seldom favours.
            llvm.set_option("hotloop", "-x86-cmov-converter=false")
        self._llvm = llvm
        self._tuning = f'"tune-cpu"="{llvm.get_host_cpu_name()}"'
        target = llvm.Target.from_triple(f"{architecture}-unknown-linux-gnu")
        self._machines = {
            name: target.create_target_machine(cpu=level, opt=2, reloc="pic", codemodel="small")
            for name, level in _CPUS[architecture].items()
        }

    def compile(self, kind: int, request: bytes) -> bytes:
        isa, _, text = request.decode().partition("\n")
        text, _, bitcode = text.partition(_BITCODE_MARK)
        text = text.replace('"tune-cpu"="generic"', self._tuning)
        machine, llvm = self._machines[isa], self._llvm
        # A context never frees its constants and types, so each module has its own.
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            if bitcode:
                self._link_wrappers(
                    module, text, llvm.parse_bitcode(bytes.fromhex(bitcode), context)
                )
                self._inline(module, machine)
            module.verify()
            # The simplification pipeline is all of -O2 but the inliner, the vectorisers and
            # unrolling by a factor, which would only repeat hotloop's work.
            with llvm.create_pipeline_tuning_options(speed_level=2) as options:
                for function in module.functions:
                    if function.is_declaration:
                        continue
                    # Each run leaves hooks in its builder, which would slow every later one.
                    with llvm.create_pass_builder(machine, options) as builder:
                        passes = builder.getFunctionPassManager()
                        passes.run(function, builder)
                        # Its own `close` frees nothing: an empty method of another base hides this.
                        llvm.newpassmanagers.NewPassManager._dispose(passes)
                        passes.detach()
            if kind == _ASSEMBLY:
                return str(machine.emit_assembly(module)).encode()
            return bytes(machine.emit_object(module))

    def _link_wrappers(self, module: Any, text: str, wrappers: Any) -> None:
        """Define the wrappers that are worth inlining. The module still calls the shim's others.

        `hotloop._cython.shim.inlining` makes the bitcode, and the loader finds what it declares.
        """
        self._llvm.initialize_native_asmparser()
        calls: dict[str, int] = {}
        for rest in text.split("@")[1:]:
            name = rest.partition("(")[0].strip('"')
            calls[name] = calls.get(name, -1) + 1
        declared = {it.name: it.global_value_type for it in module.functions if it.is_declaration}
        chosen = []
        for value in [*wrappers.functions, *wrappers.global_variables]:
            name = value.name
            if value.is_declaration:
                value.name = name if name.startswith("llvm.") else f"shim.{name}"
            elif (
                str(declared.get(name)) == str(value.global_value_type)
                and (lines := str(value).count("\n"))
                and (lines <= _SMALL_LINES or lines * calls[name] <= _MOST_INLINED_LINES)
            ):
                chosen.append(name)
            elif value.linkage == self._llvm.Linkage.external:
                value.linkage = "internal"
        wrappers.triple = module.triple
        module.link_in(wrappers)
        for name in chosen:
            module.get_function(name).linkage = "internal"

    def _inline(self, module: Any, machine: Any) -> None:
        """Wrappers are marked `always_inline`, and nothing else is."""
        llvm = self._llvm
        with (
            llvm.create_pipeline_tuning_options(speed_level=2) as options,
            llvm.create_pass_builder(machine, options) as builder,
        ):
            passes = llvm.create_new_module_pass_manager()
            passes.add_always_inliner_pass()
            passes.add_global_dead_code_eliminate_pass()
            passes.run(module, builder)
            llvm.newpassmanagers.NewPassManager._dispose(passes)
            passes.detach()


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
        first_page = self._offset - self._offset % mmap.PAGESIZE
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
        if finished := self._offset - self._offset % mmap.PAGESIZE - first_page:
            try:
                with mmap.mmap(_REQUESTS, finished, offset=first_page) as pages:
                    pages.madvise(mmap.MADV_REMOVE)
            except OSError:
                pass  # gVisor cannot. The pages go when the client retires this process.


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


class _Link:
    """One end of two pipes, which carry records between this process and its child."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = open(incoming, "rb")  # noqa: SIM115
        self._outgoing = outgoing

    def send(self, kind: int, body: bytes) -> None:
        rest = memoryview(_HEADER.pack(0, kind, len(body)) + body)
        try:
            while rest:
                rest = rest[os.write(self._outgoing, rest) :]
        except BrokenPipeError:
            pass  # `receive` tells.

    def receive(self) -> tuple[int, bytes] | None:
        """Return `None` if the other end is gone."""
        header = self.incoming.read(_HEADER.size)
        if len(header) < _HEADER.size:
            return None
        _, kind, length = _HEADER.unpack(header)
        body = self.incoming.read(length)
        return (kind, body) if len(body) == length else None

    def close(self) -> None:
        self.incoming.close()
        os.close(self._outgoing)


def _end_with_client() -> None:
    """Runs on a thread of its own, so that it can act in the middle of a compilation."""
    fcntl.lockf(_REQUESTS, fcntl.LOCK_EX)
    os._exit(0)


def _compile_requests(link: _Link) -> None:
    _thread.start_new_thread(_end_with_client, ())
    gc.disable()
    compiler = _Compiler()
    gc.freeze()
    gc.enable()
    link.send(_SUCCEEDED, b"")
    while request := link.receive():
        kind, text = request
        _signal.setitimer(_signal.ITIMER_PROF, _PATIENCE_SECONDS + _SECONDS_PER_BYTE * len(text))
        try:
            reply = _SUCCEEDED, compiler.compile(kind, text)
        except RuntimeError as error:
            reply = _REFUSED, str(error).encode()
        link.send(*reply)


class _Worker:
    """The child that runs LLVM. One that cannot start, or that ends in peace, ends this process."""

    def __init__(self) -> None:
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        self.link, theirs = _Link(our_input, our_output), _Link(their_input, their_output)
        self._process = os.fork()
        if self._process == 0:
            self.link.close()
            os.close(_BELL)
            _compile_requests(theirs)
            os._exit(0)
        theirs.close()
        if self.link.receive() is None:
            os.write(_ERRORS, self.bury())
            os._exit(1)

    def bury(self) -> bytes:
        """Wait for its end, and take its last words out of the file that both write to."""
        self.link.close()
        self.ending = os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])
        if self.ending == 0:
            os._exit(0)
        words = os.pread(_ERRORS, _PAGE, max(os.fstat(_ERRORS).st_size - _PAGE, 0))
        os.ftruncate(_ERRORS, os.lseek(_ERRORS, 0, os.SEEK_SET))
        return b"it took too long" if self.ending == -_signal.SIGPROF else words


def _close_inherited() -> None:
    """Closes what the client could not on an old kernel, where trying every number is slow."""
    if os.path.isdir("/proc/self/fd"):
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor > _BELL:
                os.closerange(descriptor, descriptor + 1)


def _serve() -> None:
    _close_inherited()
    faulthandler.enable()
    # The client may have left these ignored.
    for number in _signal.SIGCHLD, _signal.SIGPROF:
        _signal.signal(number, _signal.SIG_DFL)
    sys.path += [os.path.abspath(folder) for folder in sys.argv[1:] if folder not in sys.path]
    os.chdir("/")
    worker, queue, replies = _Worker(), _Queue(), _Replies()
    while True:
        # An idle worker says nothing until it ends.
        if select.select([_BELL, worker.link.incoming.fileno()], [], [])[0] != [_BELL]:
            worker.bury()
            worker = _Worker()
        elif not os.read(_BELL, _PAGE):
            worker.bury()
            return
        while request := queue.take():
            ticket, kind, text = request
            for _ in range(2):
                worker.link.send(kind, text)
                if received := worker.link.receive():
                    reply = received
                    break
                reply, was_killed = (_CRASHED, worker.bury()), worker.ending in _KILLED
                worker = _Worker()
                if not was_killed:
                    break
            replies.send(ticket, *reply)


if __name__ == "__main__":
    _serve()
    os._exit(0)
