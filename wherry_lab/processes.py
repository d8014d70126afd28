"""Background processes that a later command can find, kill and start again."""

import fcntl
import json
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wherry_lab.base import LabError, wait_for

# These would point a process at the user's real cluster, or slow each restart.
_NOT_INHERITED = ("WHERRY_", "TEMPORAL_", "KUBE", "ETCD_", "OS_", "PYTHONDONTWRITEBYTECODE")


class Process:
    """The process holds a lock on its pid file, so a reused pid is never mistaken for it."""

    def __init__(self, directory: Path, name: str) -> None:
        self.name = name
        self.log = directory / "logs" / f"{name}.log"
        self._pid = directory / "run" / f"{name}.pid"
        self._recipe = directory / "run" / f"{name}.json"

    @classmethod
    def all(cls, directory: Path) -> list["Process"]:
        return [cls(directory, path.stem) for path in sorted(directory.glob("run/*.json"))]

    def define(self, command: Sequence[object], env: Mapping[str, str] | None = None) -> "Process":
        for path in (self.log, self._recipe):
            path.parent.mkdir(exist_ok=True)
        self._recipe.write_text(json.dumps([[str(word) for word in command], env or {}]))
        return self

    @property
    def recipe(self) -> tuple[list[str], dict[str, str]]:
        command, env = json.loads(self._recipe.read_text())
        return command, env

    def start(self) -> None:
        command, env = self.recipe
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_NOT_INHERITED) and not name.lower().endswith("_proxy")
        }
        with self._pid.open("w") as pid, self.log.open("ab") as log:
            fcntl.flock(pid, fcntl.LOCK_EX)
            child = subprocess.Popen(
                command,
                env=inherited | env,
                cwd=self._pid.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid.fileno()],
                start_new_session=True,
            )
            pid.write(str(child.pid))
        threading.Thread(target=child.wait, daemon=True).start()

    @property
    def pid(self) -> int | None:
        """None unless it runs."""
        with suppress(FileNotFoundError), self._pid.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read())
        return None

    def kill(self, number: signal.Signals = signal.SIGKILL) -> None:
        """Signal it and its children, and wait until it has gone."""
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, number)
            wait_for(lambda: self.pid is None, f"{self.name} to exit")

    def require_running(self) -> None:
        if self.pid is None:
            raise LabError(f"{self.name} has exited: {last_words(self.log)}")


def kill_descendants(pid: int) -> None:
    """As the end of a container's first process does."""
    with suppress(FileNotFoundError, ProcessLookupError):
        for listed in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listed.read_text().split()):
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGSTOP)
                    kill_descendants(child)
                    os.kill(child, signal.SIGKILL)


def last_words(log: Path) -> str:
    line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return f"{line[:300]} (see {log})"


def python_env() -> dict[str, str]:
    """Makes child processes run this very copy of the code, installed or not."""
    return {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONUNBUFFERED": "1"}
