"""What runs in a VM's pod. Like Cloud Hypervisor, it exits after a send and has no cancel."""

import json
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from wherry_lab.base import LOOPBACK, LabError, free_port
from wherry_lab.guest import boot_sector, qemu_command, qemu_path

# Real mode, loaded at 7c00h: at each timer tick, counts up in memory and prints that on COM1.
_COUNTER = bytes.fromhex(
    "31c0 8ed8 fc"  # xor ax, ax; mov ds, ax; cld
    "fb f4 be337c"  # tick: sti; hlt; mov si, the last digit
    "fe04 803c39 7606"  # carry: inc byte [si]; cmp byte [si], '9'; jbe print
    "c60430 4e ebf3"  # mov byte [si], '0'; dec si; jmp carry
    "be2c7c"  # print: mov si, the first digit
    "bafd03 ec a820 74fb"  # next: mov dx, 3fdh; busy: in al, dx; test al, 20h; jz busy
    "ac 84c0 74de"  # lodsb; test al, al; jz tick
    "b2f8 ee ebee"  # mov dl, f8h; out dx, al; jmp next
)
_BOOT_SECTOR = boot_sector(_COUNTER + b"00000000\n")
_AWAKE_SECONDS = 30
# The guest dirties memory faster than this carries it away.
_CRAWL = {"max-bandwidth": 20_000, "downtime-limit": 1}
_SPRINT = {"max-bandwidth": 1 << 30, "downtime-limit": 300}

Held = Callable[[], bool]


class Hypervisor:
    """Keeps track of where the guest is, and runs none."""

    def __init__(self, disk: Path, *, receiving: bool = False) -> None:
        self.disk = disk
        self.state: Literal["receiving", "running", "sent", "gone"] = (
            "receiving" if receiving else "running"
        )

    @property
    def runs_guest(self) -> bool:
        return self.state == "running"

    def listen(self) -> int:
        return free_port()

    def send(self, target: "Hypervisor", port: int, held: Held) -> str | None:
        """Returns what went wrong. The transfer does not end while it is `held`."""
        error = self._transfer(target, port, held)
        if self.state != "running" or target.state != "receiving":
            error = error or "connection reset by peer"
        if error is None:
            self.destroy()
            self.state, target.state = "sent", "running"
            target.wake()
        return error

    def wake(self) -> None:
        """Somebody cares about the guest."""

    def destroy(self) -> None:
        self.state = "gone"

    def _transfer(self, target: "Hypervisor", port: int, held: Held) -> str | None:
        while held() and (self.state, target.state) == ("running", "receiving"):
            time.sleep(0.05)
        return None


class Qemu(Hypervisor):
    """A real guest. It boots when it is first needed, and is paused while nobody looks."""

    def __init__(self, disk: Path, *, receiving: bool = False) -> None:
        super().__init__(disk, receiving=receiving)
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.RLock()
        self._doze: threading.Timer | None = None

    @property
    def runs_guest(self) -> bool:
        return super().runs_guest and (self._process is None or self._process.poll() is None)

    def listen(self) -> int:
        port = free_port()
        self._start("-incoming", f"tcp:{LOOPBACK}:{port}")
        return port

    def wake(self) -> None:
        with self._lock:
            if self.state != "running":
                return
            if self._process is None:
                self.disk.write_bytes(_BOOT_SECTOR)
                self._start()
            elif self._ask("query-status")["status"] == "paused":
                self._ask("cont")
            if self._doze:
                self._doze.cancel()
            self._doze = threading.Timer(_AWAKE_SECONDS, self._pause)
            self._doze.daemon = True
            self._doze.start()

    def destroy(self) -> None:
        with self._lock:
            super().destroy()
            if self._process:
                self._process.kill()
                self._process.communicate()
                self._process = None

    def _transfer(self, target: Hypervisor, port: int, held: Held) -> str | None:
        try:
            self.wake()
            stop = {"capability": "pause-before-switchover", "state": True}
            self._ask("migrate-set-capabilities", capabilities=[stop])
            self._ask("migrate-set-parameters", **(_CRAWL if held() else _SPRINT))
            self._ask("migrate", uri=f"tcp:{LOOPBACK}:{port}")
            while (report := self._ask("query-migrate"))["status"] not in ("completed", "failed"):
                self.wake()
                if not held() or target.state != "receiving":
                    self._ask("migrate-set-parameters", **_SPRINT)
                    if report["status"] == "pre-switchover":
                        self._ask("migrate-continue", state="pre-switchover")
                time.sleep(0.05)
        except (LabError, BrokenPipeError) as error:
            return str(error)
        return None if report["status"] == "completed" else str(report.get("error-desc", "failed"))

    def _pause(self) -> None:
        with self._lock:
            if self.state == "running":
                self._ask("stop")

    def _start(self, *options: str) -> None:
        # Source and target open one image, and its lock keeps both from running at once.
        command = [*qemu_command(16, self.disk), "-qmp", "stdio", "-serial", "chardev:log"]
        command += ["-chardev", f"file,id=log,path={qemu_path(serial_log(self.disk))},append=on"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([*command, *options], stdin=pipe, stdout=pipe, text=True)
        self._ask("qmp_capabilities")

    def _ask(self, command: str, **arguments: Any) -> Any:
        with self._lock:
            if (process := self._process) and process.poll() is None:
                assert process.stdin and process.stdout
                asked = json.dumps({"execute": command, "arguments": arguments})
                print(asked, file=process.stdin, flush=True)
                for answer in map(json.loads, process.stdout):
                    if "return" in answer:
                        return answer["return"]
                    if "error" in answer:
                        raise LabError(answer["error"]["desc"])
        raise LabError("QEMU has exited")


def serial_log(disk: Path) -> Path:
    return disk.with_suffix(".serial")
