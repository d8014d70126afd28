"""The HTTP side: logins, routing, and errors in the reason phrase."""

import dataclasses
import itertools
import json
import secrets
import time
from urllib.parse import parse_qsl, unquote

from wherry_lab.base import Object
from wherry_lab.parts.proxmox import (
    creation,
    lxc,
    migration,
    qemu,
    settings,
    snapshots,
    storage,
    tasks,
)
from wherry_lab.parts.proxmox.access import DOCUMENTED, EVERYTHING, ROOT, Account
from wherry_lab.parts.proxmox.call import Call
from wherry_lab.parts.proxmox.cluster import NODES, Cluster, Guest, Refusal, bad_parameter
from wherry_lab.web import HangUp, Reply, Request

TOKEN_ID = "wherry@pve!lab"
VERSION = {"version": "9.1.5", "release": "9.1", "repoid": "0123456789abcdef"}
_GUEST_CALLS = {
    "qemu": creation.CALLS | qemu.CALLS | migration.CALLS | snapshots.CALLS,
    "lxc": lxc.CALLS,
}
_TOP_PATHS = ("/", "/access", "/nodes", "/pool", "/sdn", "/storage", "/vms")
_TICKET_SECONDS = 7200
_NODE_MEMORY = 64 << 30
_REFUSAL_DELAY = 0.3  # A tenth of the real one.


class Service:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.accounts = {ROOT: Account(ROOT, EVERYTHING), TOKEN_ID: Account(TOKEN_ID, DOCUMENTED)}
        self.tickets: dict[str, tuple[Account, str, float]] = {}

    def handle(self, request: Request) -> Reply:
        cluster = self._cluster
        path = unquote(request.path).removeprefix("/api2/json/").strip("/")
        try:
            with cluster.current():
                params = _parameters(request)
                cluster.calls[f"{request.method} {path}"] += 1
                data = self._answer(request, path, params)
                exchange = {"method": request.method, "path": path, "params": params, "data": data}
                cluster.exchanges.append(exchange)
                task = cluster.tasks.get(data) if isinstance(data, str) else None
                if task and cluster.faults.take_lost_reply(task.type):
                    raise HangUp
                return Reply.json({"data": data})
        except Refusal as refusal:
            if refusal.status == 401:
                time.sleep(_REFUSAL_DELAY)
            body: Object = {"data": None} | ({"errors": refusal.errors} if refusal.errors else {})
            if not cluster.faults.terse_errors:
                body["message"] = f"{refusal.text}\n"
            return dataclasses.replace(Reply.json(body, refusal.status), reason=refusal.text)

    def _answer(self, request: Request, path: str, params: dict[str, str]) -> object:
        if status := self._cluster.faults.outage:
            raise Refusal("Service Unavailable", status)
        if (request.method, path) == ("POST", "access/ticket"):
            return self._log_in(params)
        call = Call(self._cluster, self._account(request), params)
        match request.method, *path.split("/"):
            case "GET", "version":
                return VERSION
            case "GET", "nodes":
                return [self._node(call, node) for node in NODES]
            case "GET", "access", "permissions":
                held = {path: call.account.at(path) for path in (*_TOP_PATHS, *call.account.acl)}
                return {path: dict.fromkeys(names, 1) for path, names in held.items() if names}
            case "GET", "cluster", "replication":
                return [
                    {
                        "id": f"{guest.vmid}-{n}",
                        "guest": guest.vmid,
                        "target": node,
                        "type": "local",
                    }
                    for guest in self._visible(call)
                    for n, node in enumerate(guest.replicas)
                ]
            case "GET", "cluster", "nextid":
                return self._next_id(call)
            case "GET", "cluster", "resources":
                call.allow("type")
                return [self._resource(guest) for guest in self._visible(call)]
            case method, "nodes", node, *rest:
                return self._on_node(call, method, node, rest)
        raise Refusal(f"Method '{request.method} /{path}' not implemented", 501)

    def _on_node(self, call: Call, method: str, node: str, path: list[str]) -> object:
        cluster = self._cluster
        if node not in NODES:
            raise Refusal(f"hostname lookup '{node}' failed - Name or service not known")
        if node in cluster.faults.down_nodes:
            raise Refusal("No route to host", 595)
        match method, *path:
            case "POST", "qemu":
                return creation.create(call, node)
            case "GET", "qemu":
                here = (one for one in self._visible(call) if one.node == node)
                return [guest.summary() for guest in here if guest.type == "qemu"]
            case "POST", "lxc":
                return lxc.create(call, node)
            case _, "storage", name, *rest:
                settings.check_storage(name)
                cluster.activate(name)
                call, route = _routed(call, rest, "content", "volume")
                if on_storage := storage.CALLS.get((method, route)):
                    return on_storage(call, node, name)
            case _, ("qemu" | "lxc") as type_, vmid, *rest if vmid.isdecimal():
                call, route = _routed(call, rest, "snapshot", "snapname")
                if found := _GUEST_CALLS[type_].get((method, route)):
                    (privilege, handler), guest = found, cluster.guests.get(int(vmid))
                    if privilege:
                        call.account.require(privilege, *guest.paths if guest else [f"/vms/{vmid}"])
                    return handler(call, cluster.guest_on(node, int(vmid), type_))
            case "GET", "tasks":
                return tasks.listing(call, node)
            case _, "tasks", upid, *rest:
                if (task := cluster.tasks.get(upid)) is None or task.node != node:
                    raise bad_parameter("upid", "no such task")
                if answer := tasks.CALLS.get((method, "/".join(rest))):
                    return answer(call, task)
        raise Refusal(f"Method '{method} /nodes/{node}/{'/'.join(path)}' not implemented", 501)

    def _visible(self, call: Call) -> list[Guest]:
        guests = self._cluster.guests.values()
        return [guest for guest in guests if call.account.may("VM.Audit", *guest.paths)]

    def _node(self, call: Call, node: str) -> Object:
        if node in self._cluster.faults.down_nodes:
            return {"node": node, "status": "offline"}
        here = [one for one in self._cluster.guests.values() if one.node == node and one.started]
        memory = {"mem": sum(one.summary()["maxmem"] for one in here), "maxmem": _NODE_MEMORY}
        auditor = call.account.may("Sys.Audit", f"/nodes/{node}")
        return {"node": node, "status": "online"} | (memory if auditor else {})

    def _next_id(self, call: Call) -> str:
        call.allow("vmid")
        if "vmid" not in call.params:
            return str(next(n for n in itertools.count(100) if n not in self._cluster.guests))
        if (vmid := call.guest_id("vmid")) in self._cluster.guests:
            raise bad_parameter("vmid", f"VM {vmid} already exists")
        return str(vmid)

    def _resource(self, guest: Guest) -> Object:
        row = {"id": f"{guest.type}/{guest.vmid}", "type": guest.type, "node": guest.node}
        faults, now = self._cluster.faults, time.time()
        if guest.node in faults.down_nodes or now - guest.created < faults.list_lag:
            return row | {"vmid": guest.vmid, "status": "unknown"}
        live = guest.summary() | {"status": guest.qmpstatus}
        if now - guest.switched < faults.list_lag:
            live["status"] = "stopped" if guest.started else "running"
        live["maxcpu"] = live.pop("cpus")
        return row | live | {"template": int("template" in guest.config)}

    def _log_in(self, params: dict[str, str]) -> Object:
        account = self._known(params.get("username", ""), params.get("password", ""))
        ticket, csrf = f"PVE:{account.user}:{secrets.token_hex(16)}", secrets.token_hex(8)
        granted: Object = {"username": account.user, "ticket": ticket, "CSRFPreventionToken": csrf}
        if account.second_factor:
            return granted | {"NeedTFA": 1}
        self.tickets[ticket] = account, csrf, time.time() + _TICKET_SECONDS
        return granted

    def _known(self, user: str, secret: str) -> Account:
        account = self.accounts.get(user)
        if self._cluster.faults.refuse_logins or not account or account.secret != secret:
            raise Refusal("authentication failure", 401)
        return account

    def _account(self, request: Request) -> Account:
        if token := request.headers["Authorization"]:
            user, _, secret = token.removeprefix("PVEAPIToken=").partition("=")
            return self._known(user, secret)
        ticket = unquote(request.headers.get("Cookie", "")).removeprefix("PVEAuthCookie=")
        account, csrf, expiry = self.tickets.get(ticket, (None, "", 0))
        if not account or expiry < time.time() or self._cluster.faults.refuse_logins:
            raise Refusal("permission denied - invalid PVE ticket", 401)
        if request.method != "GET" and request.headers["CSRFPreventionToken"] != csrf:
            raise Refusal("Permission denied - invalid csrf token", 401)
        return account


def _routed(call: Call, path: list[str], collection: str, item: str) -> tuple[Call, str]:
    """What follows `collection` in the path becomes the parameter `item`."""
    if path[:1] != [collection] or len(path) == 1:
        return call, "/".join(path)
    params = call.params | {item: "/".join(path[1:])}
    return dataclasses.replace(call, params=params), f"{collection}/{{{item}}}"


def _parameters(request: Request) -> dict[str, str]:
    if "Transfer-Encoding" in request.headers:
        raise Refusal("chunked transfer encoding not supported", 501)
    if request.body and request.method in ("GET", "DELETE"):
        raise Refusal(f"Unexpected content for method '{request.method}'", 501)
    if "json" in request.headers.get("Content-Type", ""):
        return request.query | {k: str(v) for k, v in json.loads(request.body or "{}").items()}
    return request.query | dict(parse_qsl(request.body.decode(), keep_blank_values=True))
