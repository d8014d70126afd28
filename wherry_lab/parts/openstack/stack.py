"""OpenStack's six processes, and the catalog that joins them."""

import secrets
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from wherry_lab.base import LOOPBACK, LabError, Object, free_port, wait_for
from wherry_lab.connections import direct_session, is_listening
from wherry_lab.parts.openstack import config, install
from wherry_lab.parts.openstack.config import REGION, SERVICES
from wherry_lab.processes import last_words
from wherry_lab.web import Server


class Stack:
    def __init__(self, folder: Path, logs: Path) -> None:
        self._folder, self._logs = folder, logs
        self.ports = {name: free_port() for name in SERVICES}
        self.login = config.admin_login(self.ports["keystone"], secrets.token_hex(16))
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, public: Mapping[str, str], power: Server) -> None:
        """`public` has each project's public address; the hypervisor reports to `power`."""
        if not shutil.which("qemu-img"):
            raise LabError(
                "OpenStack needs qemu-img; install qemu-utils or your system's equivalent"
            )
        venv = install.virtual_environment()
        install.copy_databases(venv, self._folder)
        config.write(self._folder, venv, self.login)
        env = install.guarded_environment(self._folder, [*self.ports.values(), power.server_port])
        env["LAB_POWER_URL"] = power.url
        try:
            self._spawn(venv, env, "keystone", "placement", "glance", "neutron")
            self._await("keystone")
            self._fill_catalog(public)
            self._await("placement")
            # These two call the others as they start.
            self._spawn(venv, env, "cinder", "nova")
            for name in SERVICES:
                self._await(name)
        except BaseException:
            for process in self.processes.values():
                process.kill()
            raise

    def _spawn(self, venv: Path, env: dict[str, str], *names: str) -> None:
        # In this process's group, which the lab kills. If we alone die, their stdin tells them.
        for name in names:
            script = install.INSIDE / "run_service.py"
            with self._log(name).open("ab") as log:
                self.processes[name] = subprocess.Popen(
                    [venv / "bin/python", script, name, str(self.ports[name])],
                    cwd=self._folder,
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                )

    def _log(self, name: str) -> Path:
        return self._logs / f"openstack-{name}.log"

    def _await(self, name: str) -> None:
        def listens() -> bool:
            if self.processes[name].poll() is not None:
                raise LabError(f"{name} has exited: {last_words(self._log(name))}")
            return is_listening(self.ports[name])

        wait_for(listens, name, 600)

    def _fill_catalog(self, public: Mapping[str, str]) -> None:
        """By hand, because a client library would look Keystone up in the catalog."""
        with direct_session() as session:

            def call(path: str, body: Object | None = None, method: str = "POST") -> Object:
                answer = session.request(method, f"{self.login['auth_url']}/{path}", json=body)
                answer.raise_for_status()
                if token := answer.headers.get("X-Subject-Token"):
                    session.headers["X-Auth-Token"] = token
                return answer.json() if answer.content else {}

            admin = {"name": "admin", "domain": {"id": "default"}}
            user = admin | {"password": install.FIRST_PASSWORD}
            identity = {"methods": ["password"], "password": {"user": user}}
            auth = {"identity": identity, "scope": {"project": admin}}
            token = call("auth/tokens", {"auth": auth})["token"]
            call("regions", {"region": {"id": REGION}})
            for name, (kind, path) in SERVICES.items():
                service = call("services", {"service": {"name": name, "type": kind}})["service"]
                internal = f"http://{LOOPBACK}:{self.ports[name]}"
                for interface, url in (("internal", internal), ("public", public[name])):
                    where = {"interface": interface, "url": url + path, "region_id": REGION}
                    call("endpoints", {"endpoint": where | {"service_id": service["id"]}})
            (role,) = call("roles?name=service", method="GET")["roles"]
            me = f"users/{token['user']['id']}"
            call(f"projects/{token['project']['id']}/{me}/roles/{role['id']}", method="PUT")
            call(me, {"user": {"password": self.login["password"]}}, "PATCH")
