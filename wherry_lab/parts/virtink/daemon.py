"""virt-daemon, for one VM on whichever nodes it touches."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from wherry_lab.base import LOOPBACK, Object
from wherry_lab.kinds import POD
from wherry_lab.part import background
from wherry_lab.parts.virtink.controller import ENDED, Look
from wherry_lab.parts.virtink.hypervisor import Held, Hypervisor

EXITING = "Exiting"
"""A hold in Running, after the guest has arrived and before its source pod is Succeeded."""


@dataclass
class _Send:
    """The source daemon's record of a transfer, which it keeps in memory only."""

    target: str
    version: str
    """Of the VM, when the send began."""
    error: str | None = None


class Daemon:
    def __init__(self, make: type[Hypervisor], directory: Path, poke: Callable[[], None]) -> None:
        self._make, self._directory, self._poke = make, directory, poke
        self.hypervisors: dict[str, Hypervisor] = {}
        """By the uid of their pod."""
        self.faults: list[str] = []
        self.sends = 0
        self._send: _Send | None = None
        self._ports: dict[str, int] = {}

    def running(self) -> dict[str, Hypervisor]:
        return {uid: one for uid, one in self.hypervisors.copy().items() if one.runs_guest}

    def restart(self) -> None:
        """The stream is relayed inside the daemon, so a transfer that has not finished ends."""
        target = self.hypervisors.get(self._send.target) if self._send else None
        self._send = None
        if target and target.state == "receiving":
            target.destroy()

    def reap(self, pods: list[Object]) -> None:
        """A hypervisor dies with its pod."""
        alive = {
            pod["metadata"]["uid"]
            for pod in pods
            if "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] not in ENDED
        }
        for uid in self.hypervisors.keys() - alive:
            self.hypervisors.pop(uid).destroy()

    def reconcile(self, look: Look, transfer_held: Held) -> None:
        status = look.status
        if status.get("phase") == "Scheduled":
            uid = status["vmPodUID"]
            self.hypervisors.setdefault(uid, self._make(self._directory / f"{uid}.img"))
            status["phase"] = "Running"
        elif status.get("phase") == "Running":
            source = self.hypervisors.get(status["vmPodUID"])
            if source and source.state == "sent" and look.held != EXITING:
                _end_pod(look)
            if look.lock:
                self._migrate(look, look.lock, source, transfer_held)
            elif _take_order_to_stop(look):
                _end_pod(look)

    def _migrate(self, look: Look, lock: Object, source: Hypervisor | None, held: Held) -> None:
        phase, uid = lock.get("phase"), lock.get("targetVMPodUID", "")
        target = self.hypervisors.get(uid)
        if phase == "TargetReady":
            # It sends first and says so afterwards; the guest may arrive before that is written.
            self._start_sending(look, source, target, held)
        # A hold in Running is on the transfer, not on the daemon.
        if phase == look.held and phase != "Running":
            return
        if phase == "Scheduled" and source:
            self._receive(look, lock, source)
        elif phase == "TargetReady":
            lock["phase"] = "Running"
        elif phase == "Running" and self._send is None:
            lock["phase"] = "Failed"
        elif phase == "Running" and look.pod_phase(look.status["vmPodName"]) == "Succeeded":
            lock["phase"] = "Sent"
        elif phase == "Running" and self._send and self._send.error:
            _fail(look, f"failed to migrate VM to {lock['targetNodeName']}: {self._send.error}")
        elif phase == "Sent" and target and target.runs_guest:
            lock["phase"] = "Succeeded"
            look.status["nodeName"] = lock["targetNodeName"]
            look.status |= {"vmPodName": lock["targetVMPodName"], "vmPodUID": uid}

    def _receive(self, look: Look, lock: Object, source: Hypervisor) -> None:
        uid = lock["targetVMPodUID"]
        if look.pod_phase(lock["targetVMPodName"]) != "Running" or self._strikes("target"):
            return _fail(look, "the target's hypervisor socket did not appear")
        if uid not in self._ports:
            source.wake()
            self.hypervisors[uid] = type(source)(source.disk, receiving=True)
            self._ports[uid] = self.hypervisors[uid].listen()
        lock |= {
            "phase": "TargetReady",
            "targetNodeIP": LOOPBACK,
            "targetNodePort": self._ports[uid],
        }
        return None

    def _start_sending(
        self, look: Look, source: Hypervisor | None, target: Hypervisor | None, held: Held
    ) -> None:
        uid, port = look.lock["targetVMPodUID"], look.lock["targetNodePort"]
        version = look.vm["metadata"]["resourceVersion"]
        if self._send and self._send.target == uid:
            # Any write to the VM since then makes the real daemon's conflict, and send again.
            self.sends += self._send.version != version
            self._send.version = version
            return
        self.sends += 1
        record = self._send = _Send(uid, version)
        if target and self._strikes("send"):
            target.destroy()

        def send() -> None:
            record.error = source.send(target, port, held) if source and target else "no route"
            self._poke()

        background(send)

    def _strikes(self, fault: str) -> bool:
        if self.faults[:1] != [fault]:
            return False
        del self.faults[0]
        return True


def _take_order_to_stop(look: Look) -> bool:
    halted = look.vm["spec"].get("runPolicy") == "Halted"
    return halted or look.status.pop("powerAction", "") in ("PowerOff", "Shutdown")


def _fail(look: Look, message: str) -> None:
    look.warn("FailedMigrate", message)
    look.lock["phase"] = "Failed"


def _end_pod(look: Look) -> None:
    ended = {"status": {"phase": "Succeeded"}}
    look.api.patch(POD, look.namespace, look.status["vmPodName"], ended, "status")
