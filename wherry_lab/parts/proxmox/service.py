"""The HTTP side: logins, routing, and errors in the reason phrase."""

import dataclasses
import itertools
import json
import secrets
import time
from urllib.parse import parse_qsl, unquote

from wherry_lab.base import Object
from wherry_lab.parts.proxmox import migration, qemu
from wherry_lab.parts.proxmox.cluster import NODES, Cluster, Guest, Refusal, bad_parameter
from wherry_lab.parts.proxmox.qemu import Call
from wherry_lab.web import HangUp, Reply, Request

USERNAME = "root@pam"
TOKEN_ID = "wherry@pve!lab"
VERSION = {"version": "9.1.5", "release": "9.1", "repoid": "0123456789abcdef"}
_GUEST_CALLS = qemu.CALLS | migration.CALLS
_TICKET_SECONDS = 7200
_LIST_LAG = 0.5
"""For how long a new guest is listed as unknown, with no name."""
_REFUSAL_DELAY = 0.3  # A tenth of the real one.


class Service:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.password, self.token = secrets.token_hex(12), secrets.token_hex(12)
        self.tickets: dict[str, tuple[str, float]] = {}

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
        call = Call(self._cluster, self._user(request), params)
        match request.method, *path.split("/"):
            case "GET", "version":
                return VERSION
            case "GET", "nodes":
                down = self._cluster.faults.down_nodes
                return [{"node": n, "status": "offline" if n in down else "online"} for n in NODES]
            case "GET", "cluster", "nextid":
                return self._next_id(call)
            case "GET", "cluster", "resources":
                call.allow("type")
                return [self._resource(guest) for guest in self._cluster.guests.values()]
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
                return qemu.create(call, node)
            case "GET", "qemu":
                return [guest.summary() for guest in cluster.guests.values() if guest.node == node]
            case _, "qemu", vmid, *rest if vmid.isdecimal():
                if handler := _GUEST_CALLS.get((method, "/".join(rest))):
                    return handler(call, cluster.guest_on(node, int(vmid)))
            case "GET", "tasks":
                return self._tasks(call, node)
            case _, "tasks", upid, *rest:
                if (task := cluster.tasks.get(upid)) is None or task.node != node:
                    raise bad_parameter("upid", "no such task")
                if (method, rest) == ("DELETE", []):
                    cluster.abort(task)
                    return None
                if (method, rest) == ("GET", ["status"]):
                    ended = {"status": "stopped", "exitstatus": task.outcome}
                    return task.summary() | (ended if task.outcome else {"status": "running"})
        raise Refusal(f"Method '{method} /nodes/{node}/{'/'.join(path)}' not implemented", 501)

    def _tasks(self, call: Call, node: str) -> list[Object]:
        call.allow("source", "vmid", "typefilter", "since", "limit")
        asked, source = call.params, call.params.get("source", "archive")
        tasks = self._cluster.active if source == "active" else self._cluster.tasks.values()
        rows = [
            task.summary()
            | ({"status": task.outcome, "endtime": task.started} if task.outcome else {})
            for task in tasks
            if (task.node, task.id, task.type)
            == (node, asked.get("vmid", task.id), asked.get("typefilter", task.type))
            and task.started >= int(asked.get("since", 0))
            and (task.outcome or source != "archive")
        ]
        return rows[::-1][: int(asked.get("limit", 50))]

    def _next_id(self, call: Call) -> str:
        call.allow("vmid")
        if "vmid" not in call.params:
            return str(next(n for n in itertools.count(100) if n not in self._cluster.guests))
        if (vmid := call.guest_id("vmid")) in self._cluster.guests:
            raise bad_parameter("vmid", f"VM {vmid} already exists")
        return str(vmid)

    def _resource(self, guest: Guest) -> Object:
        row = {"id": f"qemu/{guest.vmid}", "type": "qemu", "node": guest.node}
        if guest.node in self._cluster.faults.down_nodes or time.time() - guest.created < _LIST_LAG:
            return row | {"vmid": guest.vmid, "status": "unknown"}
        live = guest.summary()
        live["maxcpu"] = live.pop("cpus")
        return row | live | {"template": int("template" in guest.config)}

    def _log_in(self, params: dict[str, str]) -> Object:
        given = params.get("username"), params.get("password")
        if self._cluster.faults.refuse_logins or given != (USERNAME, self.password):
            raise Refusal("authentication failure", 401)
        ticket, csrf = f"PVE:{USERNAME}:{secrets.token_hex(16)}", secrets.token_hex(8)
        self.tickets[ticket] = csrf, time.time() + _TICKET_SECONDS
        return {"username": USERNAME, "ticket": ticket, "CSRFPreventionToken": csrf}

    def _user(self, request: Request) -> str:
        if self._cluster.faults.refuse_logins:
            raise Refusal("authentication failure", 401)
        if request.headers["Authorization"] == f"PVEAPIToken={TOKEN_ID}={self.token}":
            return TOKEN_ID
        ticket = unquote(request.headers.get("Cookie", "")).removeprefix("PVEAuthCookie=")
        csrf, expiry = self.tickets.get(ticket, ("", 0))
        if expiry < time.time():
            raise Refusal("permission denied - invalid PVE ticket", 401)
        if request.method != "GET" and request.headers["CSRFPreventionToken"] != csrf:
            raise Refusal("Permission denied - invalid csrf token", 401)
        return USERNAME


def _parameters(request: Request) -> dict[str, str]:
    if "Transfer-Encoding" in request.headers:
        raise Refusal("chunked transfer encoding not supported", 501)
    if request.body and request.method in ("GET", "DELETE"):
        raise Refusal(f"Unexpected content for method '{request.method}'", 501)
    if "json" in request.headers.get("Content-Type", ""):
        return request.query | {k: str(v) for k, v in json.loads(request.body or "{}").items()}
    return request.query | dict(parse_qsl(request.body.decode(), keep_blank_values=True))
