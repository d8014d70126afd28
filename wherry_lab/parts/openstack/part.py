"""OpenStack as a part of the lab, and its controls."""

import secrets
from functools import cached_property, partial
from typing import Any

from wherry_lab.base import Object
from wherry_lab.guest import MIB, make_disk
from wherry_lab.kinds import OPENSTACK_SOURCE, SECRET
from wherry_lab.part import Host, Part, control, set_fields
from wherry_lab.parts.openstack.config import REGION
from wherry_lab.parts.openstack.front import Front
from wherry_lab.parts.openstack.project import Project, connect
from wherry_lab.parts.openstack.stack import Stack
from wherry_lab.web import Reply, Request, Server

_TIMELINE = {"on": "on", "stopping": "asked to shut down", "off": "off"}


class Openstack(Part):
    name = "openstack"
    stories = ()

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._stack, self._front = Stack(self.directory, host.directory / "logs"), Front()
        self._public = {
            name: Server(partial(self._front.forward, port), host.identity).url
            for name, port in self._stack.ports.items()
        }
        self._projects: dict[str, Project] = {}
        self._stalls: set[tuple[str, str]] = set()

    def start(self) -> None:
        self._stack.start(self._public, Server(self._hear_hypervisor))
        secret, source = self.manifests("default")
        self.api.apply(SECRET, secret)
        self.api.apply(OPENSTACK_SOURCE, source)
        disks = [self.directory / f"app-01-{role}.raw" for role in ("root", "data")]
        for disk in disks:
            # No boot sector: Glance refuses one that lists no partition.
            make_disk(disk, 8 * MIB, MIB)
        self.add_server("default", "app-01", disks, boot="image")

    @control
    def manifests(self, namespace: str, application_credential: bool = False) -> list[Object]:
        """A Secret and an OpenstackSource that lead to the project named after the namespace."""
        project = self._project(namespace)
        if application_credential:
            made = project.cloud.identity.create_application_credential(
                project.user.id, secrets.token_hex(4)
            )
            login = {
                "application_credential_id": made.id,
                "application_credential_secret": made.secret,
            }
        else:
            login = {"username": namespace, "password": project.password}
            login |= {"project_name": namespace, "domain_name": "Default"}
        secret = {"namespace": namespace, "name": "lab-openstack"}
        spec = {"endpoint": f"{self._public['keystone']}/v3", "region": REGION}
        return [
            {"metadata": secret, "stringData": login | {"ca_cert": self.host.ca.cert.read_text()}},
            {
                "metadata": {"namespace": namespace, "name": "lab"},
                "spec": spec | {"credentials": secret},
            },
        ]

    @control
    def add_server(self, project: str, name: str, disks: list[Any], **traits: Any) -> str:
        """Boot a server and return its UUID. `traits` are those of `Project.add_server`."""
        return self._project(project).add_server(name, disks, **traits)

    @control
    def act(self, project: str, name: str, action: str, status: str) -> None:
        """What its owner does by hand, such as stop or pause, and the status to wait for."""
        self._projects[project].act(name, action, status)

    @control
    def server(self, project: str, name: str) -> Object:
        found = self._projects[project]
        server = found.cloud.compute.get_server(found.servers[name])
        macs = {net: ips[0]["OS-EXT-IPS-MAC:mac_addr"] for net, ips in server.addresses.items()}
        return {"status": server.status, "task": server.task_state, "macs": macs}

    @control
    def leftovers(self, project: str) -> list[Object]:
        return self._projects[project].leftovers()

    @control
    def set_quota(self, project: str, **limits: int) -> None:
        path = f"/os-quota-sets/{self._project(project).id}"
        self._admin.block_storage.put(path, json={"quota_set": limits}, raise_exc=True)

    @control
    def misbehave(self, **faults: Any) -> None:
        """Set fields of `Faults`."""
        set_fields(self._front.faults, faults)

    @control
    def stall(self, name: str, at: str) -> None:
        """Have the hypervisor wait at `stopping` or `snapshot`, until the faults are lifted."""
        self._stalls.add((name, at))

    @control
    def traffic(self) -> Object:
        front = self._front
        return {
            "downloads": front.downloads,
            "held": front.held,
            "repliesToLose": front.faults.lose_replies,
        }

    @control
    def pids(self) -> list[int]:
        return [process.pid for process in self._stack.processes.values()]

    @control
    def reset(self) -> None:
        self._stalls = set()
        self._front.lift_faults()

    def state(self) -> Object:
        servers = self._admin.compute.servers(all_projects=True)
        return {"openstack": {"servers": [{"name": s.name, "status": s.status} for s in servers]}}

    @cached_property
    def _admin(self) -> Any:
        return connect(self._stack.login)

    def _project(self, name: str) -> Project:
        if name not in self._projects:
            self._projects[name] = Project(self._admin, self._stack.login, name)
        return self._projects[name]

    def _hear_hypervisor(self, request: Request) -> Reply:
        name, what = request.body.decode(), request.path.strip("/")
        lifted = self._front.faults.lifted
        if what in _TIMELINE:
            self.host.timeline.record(f"openstack/{name}", _TIMELINE[what])
        if (name, what) in self._stalls:
            lifted.wait()
        return Reply(500 if what == "snapshot" and self._front.faults.fail_snapshots else 200)
