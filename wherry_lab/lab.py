"""Starting, stopping and reaching a lab. All its state is in one directory."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import requests
import yaml

from wherry_lab import accounts, programs
from wherry_lab.api import Api, ApiError
from wherry_lab.base import (
    CONVERSION_IMAGE,
    LAB_IMAGE,
    LOOPBACK,
    PACKAGES_IMAGE,
    LabError,
    Object,
    cache_dir,
    free_port,
    upstream_dir,
    wait_for,
)
from wherry_lab.connections import direct_session, is_listening
from wherry_lab.processes import Process, python_env
from wherry_lab.recipes import PORTS, server_commands

KILLABLE = ("worker", "starter", "temporal", "apiserver")

# Production's defaults, scaled down so that a crash is noticed in seconds.
_SETTINGS = {
    "WHERRY_ALLOW_LOOPBACK_URLS": "true",
    "WHERRY_CONVERSION_IMAGE": CONVERSION_IMAGE,
    "WHERRY_CONVERSION_POD": json.dumps({"packages": {"image": PACKAGES_IMAGE}}),
    "WHERRY_HEARTBEAT_SECONDS": "6",
    "WHERRY_LISTING_LAG_SECONDS": "2",
    "WHERRY_NUTANIX_SETTLE_SECONDS": "6",
    "WHERRY_WAITING_HEARTBEAT_SECONDS": "0.3",
    "WHERRY_POLL_SECONDS": "0.3",
    "WHERRY_RESYNC_SECONDS": "3",
    "WHERRY_SWEEP_SECONDS": "3",
    "WHERRY_TRANSFER_IMAGE": LAB_IMAGE,
    "WHERRY_VIRTINK_SETTLE_SECONDS": "2",
    "WHERRY_WORKER_LOST_SECONDS": "45",
    "WHERRY_KINDS": "all",
}
# Its stdin closes when the process that made the lab ends, however it ends.
_JANITOR = """
import sys, pathlib
sys.stdin.read()
from wherry_lab.lab import Lab
Lab(pathlib.Path(sys.argv[1])).destroy()
"""


class Remote:
    """A part of the lab, whose control methods run in the lab's own process."""

    def __init__(self, lab: "Lab", part: str) -> None:
        self._lab, self._part = lab, part

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._lab.call(self._part, method, args, kwargs)


class Lab:
    def __init__(self, directory: Path | None = None) -> None:
        named = directory or os.environ.get("WHERRY_LAB_DIR") or cache_dir() / "lab"
        self.directory = Path(named).absolute()
        self._file = self.directory / "lab.json"

    def __getattr__(self, part: str) -> Remote:
        """`lab.vsphere` and the like. `lab.host` has the controls that span all parts."""
        if part.startswith("_") or hasattr(type(self), part):
            raise AttributeError(part)
        return Remote(self, part)

    @classmethod
    @contextmanager
    def temporary(cls, *stories: str, settings: Mapping[str, str] | None = None) -> Iterator["Lab"]:
        """A lab that goes away with this process, even if that is killed."""
        lab = cls(Path(tempfile.mkdtemp(prefix="wherry-lab-")))
        command = [sys.executable, "-P", "-c", _JANITOR, str(lab.directory)]
        env = os.environ | python_env()
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=env, start_new_session=True):
            lab.up(*stories, settings=settings)
            yield lab

    @cached_property
    def config(self) -> Object:
        if not self._file.exists():
            raise LabError(f"no lab runs in {self.directory}; start one with `wherry lab up`")
        return dict(json.loads(self._file.read_text()))

    @cached_property
    def api(self) -> Api:
        server = f"https://{LOOPBACK}:{self.config['ports']['apiserver']}"
        return Api(server, self.config["token"], self.directory / "pki/ca.crt")

    @property
    def ui(self) -> str:
        return f"http://{LOOPBACK}:{self.config['ports']['temporal-ui']}"

    @property
    def env(self) -> dict[str, str]:
        """What a user's shell needs, apart from PATH."""
        return {
            "KUBECONFIG": str(self.directory / "kubeconfig"),
            "TEMPORAL_ADDRESS": f"{LOOPBACK}:{self.config['ports']['temporal']}",
            "WHERRY_LAB_DIR": str(self.directory),
            "WHERRY_UI_URL": self.ui,
            "WHERRY_ALLOW_LOOPBACK_URLS": "true",
        }

    @property
    def is_up(self) -> bool:
        return any(process.pid for process in Process.all(self.directory))

    def process(self, name: str) -> Process:
        return Process(self.directory, name)

    def up(self, *stories: str, settings: Mapping[str, str] | None = None) -> None:
        """`stories` names demos or single parts; by default, all that any demo needs."""
        self._prepare(stories or ("all",))
        try:
            self._launch(_SETTINGS | dict(settings or {}))
        except BaseException:
            self.down()
            raise

    def _prepare(self, stories: Sequence[str]) -> None:
        if self.is_up:
            raise LabError(f"a lab is already up in {self.directory}; `wherry lab down` stops it")
        if self._file.exists():
            self._clear()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(self.directory.iterdir()):
            raise LabError(
                f"{self.directory} holds other files; set WHERRY_LAB_DIR to a new folder"
            )
        self.config = {
            "stories": list(stories),
            "programs": programs.servers(),
            "ports": {name: free_port() for name in PORTS},
            "token": secrets.token_hex(16),
        }
        self.__dict__.pop("api", None)
        self._file.touch(mode=0o600)
        self._file.write_text(json.dumps(self.config))
        (self.directory / "bin").mkdir()
        for name in ("kubectl", "temporal"):
            (self.directory / "bin" / name).symlink_to(self.config["programs"][name])

    def _launch(self, settings: dict[str, str]) -> None:
        for name, command in server_commands(self.directory, self.config).items():
            # Trades memory for processor time, which is what a lab runs short of.
            self.process(name).define(command, {"GOGC": "300"})
        upstream = {"WHERRY_UPSTREAM_DIR": str(root.absolute())} if (root := upstream_dir()) else {}
        host = [sys.executable, "-m", "wherry_lab.host", self.directory]
        self.process("parts").define(host, python_env() | upstream)
        for name in ("etcd", "apiserver", "temporal", "parts"):
            self.process(name).start()
        rbac = self.product_manifests("rbac", "--policy")
        self.await_api()
        accounts.install(self.api, rbac, self.directory)
        self._await_port("parts", "control", seconds=600)
        self._await_port("temporal", "temporal")
        # After the CRDs: the garbage collector looks for new kinds only twice a minute.
        for name in ("controller-manager", "scheduler"):
            self.process(name).start()
        self.define_service("worker", settings)
        self.define_service("starter", settings)
        self.start("worker", "starter")

    def define_service(self, name: str, settings: Mapping[str, str] | None = None) -> Process:
        """A worker or starter. Further ones have names such as `worker-2`."""
        role = name.partition("-")[0]
        first = self.process(role)
        env = first.recipe[1] if name != role else self.env | python_env()
        own = {
            "KUBECONFIG": str(accounts.kubeconfig(self.directory, f"wherry-{role}")),
            "WHERRY_HEALTH_PORT": str(free_port()),
            "WHERRY_SPOOL_DIR": str(self.directory / "spools" / name),
            "WHERRY_DISK_PORT": str(free_port()),
            "WHERRY_METRICS_PORT": str(free_port()),
        }
        command = [sys.executable, "-m", role]
        return self.process(name).define(command, env | own | dict(settings or {}))

    def start(self, *names: str) -> None:
        """Start stopped processes, and return when they are ready."""
        logs = {name: self.process(name).log for name in names}
        marks = {name: log.stat().st_size if log.exists() else 0 for name, log in logs.items()}
        for name in names:
            self.process(name).start()
        for name in names:
            if name == "apiserver":
                self.await_api()
            elif name == "temporal":
                self._await_port(name, name)
            else:
                self._await_log(name, marks[name], f"{name.partition('-')[0]} ready".encode())

    def kill(self, name: str) -> None:
        """SIGKILL a process, and start it again."""
        self.process(name).kill()
        self.start(name)

    def down(self) -> None:
        """Stop everything. The logs stay until the next `up`."""
        for process in Process.all(self.directory):
            process.kill()

    def destroy(self) -> None:
        self.down()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _clear(self) -> None:
        for path in self.directory.iterdir():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def call(self, part: str, method: str, args: Sequence[Any], kwargs: Object) -> Any:
        url = f"http://{LOOPBACK}:{self.config['ports']['control']}"
        body = json.dumps(
            {"part": part, "method": method, "args": args, "kwargs": kwargs}, default=str
        )
        with direct_session() as session:
            try:
                answer = session.post(url, body, headers={"Authorization": self.config["token"]})
            except requests.ConnectionError:
                raise LabError("the lab is not up; start it with `wherry lab up`") from None
        if answer.status_code == 502:
            raise ApiError(*answer.json())
        if not answer.ok:
            raise LabError(answer.json())
        return answer.json()

    def state(self) -> Object:
        return dict(self.host.state())

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        command = [self.config["programs"]["kubectl"], f"--cache-dir={self.directory}/.kube", *args]
        env = os.environ | self.env | {"NO_PROXY": LOOPBACK}
        done = subprocess.run(
            command, input=stdin, env=env, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise LabError(f"kubectl {' '.join(args)}: {done.stderr.strip()}")
        return done.stdout

    def product_manifests(self, *what: str) -> list[Object]:
        """What `wherry crds` or `wherry rbac` prints, and the chart installs."""
        command = [sys.executable, "-P", "-m", "starter.cli", *what]
        env = os.environ | python_env() | {"WHERRY_SYSTEM_NAMESPACE": accounts.SYSTEM_NAMESPACE}
        return list(yaml.load_all(subprocess.check_output(command, env=env), yaml.CSafeLoader))

    def await_api(self) -> None:
        def ready() -> bool:
            self.process("apiserver").require_running()
            with suppress(ApiError):
                return bool(self.api.call("GET", "/readyz"))
            return False

        wait_for(ready, "the API server", 180)

    def _await_port(self, name: str, port: str, seconds: float = 180) -> None:
        def listens() -> bool:
            self.process(name).require_running()
            return is_listening(self.config["ports"][port])

        wait_for(listens, name, seconds)

    def _await_log(self, name: str, mark: int, words: bytes) -> None:
        def said() -> bool:
            self.process(name).require_running()
            return words in self.process(name).log.read_bytes()[mark:]

        wait_for(said, name, 180)
