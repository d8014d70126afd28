"""The cluster's state: guests, and tasks that advance whenever someone looks."""

import hashlib
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field

from wherry_lab.base import Object
from wherry_lab.simulator import Faults, Model
from wherry_lab.timeline import Timeline

NODES = ("pve1", "pve2", "pve3")
CONTENT = {
    "local": ("iso", "vztmpl", "import", "images"),
    "local-lvm": ("images", "rootdir"),
    "nvme": ("images", "rootdir"),
    "ceph": ("images", "rootdir"),
    "cephfs": ("iso", "vztmpl"),
}
STORAGES = tuple(CONTENT)
SHARED_STORAGE = "ceph"
SHARED_STORAGES = (SHARED_STORAGE, "cephfs")
_NODE_CPUS = 16
_STAGE_SECONDS = 0.02
_KILL_SECONDS = 5

Work = Generator[str | None, None, None]
"""A task's body. It yields wherever a real one takes time, with a name for a stage that ignores
SIGTERM. Faults go by that name."""


def no_work() -> Work:
    yield from ()


class Refusal(Exception):
    def __init__(self, text: str, status: int = 500, errors: dict[str, str] | None = None) -> None:
        super().__init__(text)
        self.text, self.status, self.errors = text, status, errors


def bad_parameter(name: str, text: str) -> Refusal:
    return Refusal("Parameter verification failed.", 400, {name: text})


@dataclass
class Guest:
    vmid: int
    node: str
    config: dict[str, str]
    pending: dict[str, str | None] = field(default_factory=dict)
    """None stands for a removal."""
    started: float | None = None
    created: float = field(default_factory=time.time)
    history: list[str] = field(default_factory=list)
    ha: bool = False
    ignores_shutdown: bool = False
    busy: bool = False
    """A task holds its lock file."""
    run_state: str = "running"
    """What QEMU says while it has a process, such as paused or io-error."""
    switched: float = 0
    pool: str | None = None
    replicas: list[str] = field(default_factory=list)
    """The nodes that its storage is replicated to."""
    type: str = "qemu"
    snapshots: dict[str, Object] = field(default_factory=dict)
    image: str = ""
    """The content of the file that its disk was made from."""

    @property
    def word(self) -> str:
        return "VM" if self.type == "qemu" else "CT"

    @property
    def name(self) -> str | None:
        return self.config.get("name" if self.type == "qemu" else "hostname")

    @property
    def address(self) -> str:
        return f"10.20.{self.vmid // 250 % 250}.{self.vmid % 250 + 1}"

    @property
    def status(self) -> str:
        return "running" if self.started else "stopped"

    @property
    def qmpstatus(self) -> str:
        return self.run_state if self.started else "stopped"

    @property
    def paths(self) -> list[str]:
        """A privilege on any of these is one on the guest."""
        return [f"/vms/{self.vmid}", *([f"/pool/{self.pool}"] if self.pool else [])]

    @property
    def effective(self) -> dict[str, str]:
        return {k: v for k, v in (self.config | self.pending).items() if v is not None}

    @property
    def digest(self) -> str:
        return hashlib.sha1(repr((self.config, self.pending)).encode()).hexdigest()

    def check_unlocked(self) -> None:
        if "lock" in self.config:
            raise Refusal(f"{self.word} is locked ({self.config['lock']})")
        if self.busy:
            path = f"/var/lock/qemu-server/lock-{self.vmid}.conf"
            raise Refusal(f"can't lock file '{path}' - got timeout")

    def summary(self) -> Object:
        config, unset_cores = self.config, 1 if self.type == "qemu" else _NODE_CPUS
        row: Object = {
            "vmid": self.vmid,
            "status": self.status,
            "uptime": int(time.time() - self.started) if self.started else 0,
            "maxmem": int(config.get("memory", 512)) << 20,
            "cpus": int(config.get("cores", unset_cores)) * int(config.get("sockets", 1)),
        }
        given = {"name": self.name, "tags": config.get("tags"), "lock": config.get("lock")}
        return row | {key: value for key, value in given.items() if value is not None}


@dataclass
class File:
    content: str
    format: str
    ctime: int


@dataclass
class Task:
    upid: str
    work: Work
    due: float
    log: list[str]
    started: int = field(default_factory=lambda: int(time.time()))
    outcome: str | None = None
    stage: str | None = None
    kill_at: float = math.inf

    def __post_init__(self) -> None:
        _, self.node, self.pid, _, _, self.type, self.id, self.user, _ = self.upid.split(":")

    def summary(self) -> Object:
        names = {name: getattr(self, name) for name in ("upid", "node", "type", "id")}
        user, _, token = self.user.partition("!")
        names |= {"user": user} | ({"tokenid": token} if token else {})
        return names | {"pid": int(self.pid, 16), "pstart": 1, "starttime": self.started}


@dataclass
class ClusterFaults(Faults):
    down_nodes: list[str] = field(default_factory=list)
    terse_errors: bool = False
    """Give an error's text in the reason phrase alone, as before 2025."""
    warnings: bool = False
    """Tasks that succeed end in WARNINGS instead of OK."""
    offline_storages: list[str] = field(default_factory=list)
    clones_at_once: int = 3
    """Any more to the shared storage time out on its lock."""
    list_lag: float = 0.5
    """For how long the cluster's listing misses a new guest's name, a start or a stop."""
    anonymous_pulls: bool = False
    """The task that pulls an OCI image has no id. Whether the real one has is not known."""


class Cluster(Model[ClusterFaults]):
    def __init__(self, timeline: Timeline) -> None:
        super().__init__(ClusterFaults())
        self.guests: dict[int, Guest] = {}
        self.tasks: dict[str, Task] = {}
        self.foreign_volumes: list[str] = []
        """Named for a guest id, but in no guest's config."""
        self.files: defaultdict[tuple[str, str], dict[str, File]] = defaultdict(dict)
        self.published: dict[str, str | None] = {}
        """The content behind a URL or an image's reference. None if there is none."""
        self.fetched: list[str] = []
        self.serial = itertools.count(1)
        self._timeline = timeline
        self._active: list[Task] = []

    def note(self, guest: Guest, event: str) -> None:
        guest.history.append(event)
        self._timeline.record(guest.name or str(guest.vmid), event)

    def files_on(self, node: str, storage: str) -> dict[str, File]:
        """By volume id."""
        return self.files["" if storage in SHARED_STORAGES else node, storage]

    def guest_on(self, node: str, vmid: int, type_: str) -> Guest:
        guest = self.guests.get(vmid)
        if guest is None or (guest.node, guest.type) != (node, type_):
            path = f"nodes/{node}/{type_.replace('qemu', 'qemu-server')}/{vmid}.conf"
            raise Refusal(f"Configuration file '{path}' does not exist")
        return guest

    def power(self, guest: Guest, event: str) -> None:
        """`event` is start, shutdown or stop. Each applies what was pending."""
        guest.config, guest.pending = guest.effective, {}
        guest.started = time.time() if event == "start" else None
        guest.switched, guest.run_state = time.time(), "running"
        self.note(guest, event)

    def activate(self, *storages: str) -> None:
        if offline := set(storages) & set(self.faults.offline_storages):
            raise Refusal(f"storage '{min(offline)}' is not online")

    def spawn(
        self, guest: Guest, type_: str, user: str, work: Work, log: list[str] | None = None
    ) -> str:
        return self.spawn_on(guest.node, str(guest.vmid), type_, user, work, log)

    def spawn_on(
        self, node: str, id_: str, type_: str, user: str, work: Work, log: list[str] | None = None
    ) -> str:
        pid, now = next(self.serial), int(time.time())
        upid = f"UPID:{node}:{pid:08X}:00000001:{now:08X}:{type_}:{id_}:{user}:"
        task = self.tasks[upid] = Task(upid, work, time.monotonic(), [] if log is None else log)
        self._active.append(task)
        self._step(task, None)
        return upid

    @property
    def active(self) -> list[Task]:
        return [task for task in self._active if task.outcome is None]

    def _advance(self) -> None:
        self._active = self.active
        for task in self._active:
            while not (task.outcome or (name := task.stage or task.type) in self.faults.hold) and (
                task.due <= time.monotonic()
            ):
                self._step(task, self.faults.fail.get(name))
            if task.kill_at <= time.monotonic():
                task.outcome = task.outcome or "unexpected status"

    def stop(self, task: Task) -> None:
        """SIGTERM now, and SIGKILL if it is still there in five seconds."""
        task.kill_at = min(task.kill_at, time.monotonic() + _KILL_SECONDS)
        if not (task.outcome or task.stage):
            self._step(task, "interrupted by signal")

    def _step(self, task: Task, error: str | None) -> None:
        task.due += _STAGE_SECONDS
        try:
            task.stage = task.work.throw(Refusal(error)) if error else next(task.work)
        except StopIteration:
            task.outcome = "WARNINGS: 1" if self.faults.warnings else "OK"
        except Refusal as refusal:
            task.outcome = refusal.text
            if task.type == "qmstart" and error:
                task.log.append(f"kvm: {error}")
                task.outcome = "start failed: QEMU exited with code 1"
            task.log.append(f"TASK ERROR: {task.outcome}")
