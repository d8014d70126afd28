"""Running the operator's command that serves one disk over NBD. Blocking."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from string import Formatter

from wherry.errors import Permanent, Transient, WherryError
from wherry.imports.readers.nbd import NbdDisk
from wherry.net.wire import Wire
from wherry.util.waiting import Wait, Waiting, WaitTimedOut

# VDDK logs in and opens the disk before it answers.
_SILENCE_SECONDS = 120
_EXIT_SECONDS = 30
_LONGEST_COMPLAINT = 500


@contextmanager
def served_disk(
    command: Sequence[str], facts: Mapping[str, str], password: str, capacity: int
) -> Iterator[NbdDisk]:
    """`facts` fill the command's placeholders. No shell sees them."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wherry-nbd-")))
        # Files without a name, so that a worker that is killed leaves no password behind.
        secret, output = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        os.pwrite(secret.fileno(), password.encode(), 0)
        own = {"socket": str(directory / "socket"), "password_file": f"/dev/fd/{secret.fileno()}"}
        try:
            server = subprocess.Popen(
                _filled(command, {**facts, **own}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[secret.fileno()],
            )
        except OSError as error:
            message = f"cannot run {command[0]}: {error.strerror}; check WHERRY_NBD_COMMAND"
            raise Permanent("NbdCommandFailed", message) from None
        stack.callback(_end, server)
        try:
            wire = stack.enter_context(closing(Wire(_connect(server, own["socket"]), command[0])))
            disk = stack.enter_context(closing(NbdDisk(wire)))
            if disk.size != capacity:
                message = f"{command[0]} serves {disk.size} bytes, and the disk has {capacity}"
                raise Permanent("NbdCommandFailed", f"{message}; check WHERRY_NBD_COMMAND")
            yield disk
        except WherryError as error:
            start = max(0, os.fstat(output.fileno()).st_size - _LONGEST_COMPLAINT)
            said = os.pread(output.fileno(), _LONGEST_COMPLAINT, start).decode(errors="replace")
            if not (said.strip() and error.message.startswith((command[0], f"lost {command[0]}"))):
                raise
            said = " ".join(said.replace(password, "***").split())
            raise type(error)(error.reason, f"{error.message} (it said: {said})") from None


def _filled(command: Sequence[str], facts: Mapping[str, str]) -> list[str]:
    """An argument is left out if a fact in it is empty, as the snapshot of a VM that is off."""
    return [
        argument.format_map(facts)
        for argument in command
        if all(facts[name] for _, name, _, _ in Formatter().parse(argument) if name)
    ]


def _connect(server: subprocess.Popen[bytes], path: str) -> socket.socket:
    name = server.args[0]  # type: ignore[index]

    def connected() -> socket.socket | Waiting:
        if (status := server.poll()) is not None:
            raise Transient("NbdCommandFailed", f"{name!s} ended with status {status}")
        attempt = socket.socket(socket.AF_UNIX)
        attempt.settimeout(_SILENCE_SECONDS)
        if not attempt.connect_ex(path):
            return attempt
        attempt.close()
        return Waiting("its socket")

    try:
        wait = Wait(first_interval=0.01, interval=1, timeout=_SILENCE_SECONDS)
        return wait.until_blocking(connected)
    except WaitTimedOut:
        raise Transient("NbdCommandFailed", f"{name!s} does not listen on its socket") from None


def _end(server: subprocess.Popen[bytes]) -> None:
    """It must have let go of the disk before the snapshot is removed."""
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_EXIT_SECONDS)
    server.kill()
    server.wait()
