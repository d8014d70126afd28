"""The HTTP side: logins, rate limits, request ids, pages and filters."""

import base64
import json
import re
import secrets
import time
from urllib.parse import unquote

from wherry_lab.base import Object
from wherry_lab.parts.nutanix import inventory
from wherry_lab.parts.nutanix.prism import Prism, Refusal, Task, Violation
from wherry_lab.web import HangUp, Reply, Request

USERNAME = "admin"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_VMS = re.compile(rf"vmm/(v4\.\d)/ahv/config/vms(?:/({_UUID}))?(?:/\$actions/(power-o(?:n|ff)))?")
_TERM = r"(name|extId|key|value|powerState) eq '((?:[^']|'')*)'"


class Service:
    def __init__(self, prism: Prism) -> None:
        self._prism = prism
        self.password = secrets.token_hex(12)
        self._windows: dict[str, tuple[int, int]] = {}

    def handle(self, request: Request) -> Reply:
        path = unquote(request.path).removeprefix("/api/")
        with self._prism.current() as prism:
            if prism.faults.outage:
                return Reply(prism.faults.outage, b"no healthy upstream")
            login = base64.b64encode(f"{USERNAME}:{self.password}".encode()).decode()
            if prism.faults.refuse_logins or request.headers["Authorization"] != f"Basic {login}":
                return Reply.json({"message": "invalid credentials"}, 401)
            headers: dict[str, str] = {}
            try:
                self._throttle(request.method, path, headers)
                status, body = self._answer(request, path, headers)
            except Refusal as refusal:
                status, body = refusal.status, {"data": {"error": [refusal.problem]}}
            except Violation as violation:
                messages = [{"location": "body", "message": str(violation)}]
                error = {"statusCode": 400, "validationErrorMessages": messages}
                status, body = 400, {"data": {"error": error}}
            sent = json.loads(request.body or "null")
            prism.exchanges.append(
                {"method": request.method, "path": path, "query": request.query, "sent": sent}
                | {"status": status, "reply": body}
            )
            return Reply.json(body, status, **headers)

    def _throttle(self, method: str, path: str, headers: dict[str, str]) -> None:
        operation = f"{method} {re.sub(f'[^/]*{_UUID}', '{id}', path)}"
        self._prism.calls[operation] += 1
        per_second = {"vms": 2, "vms/{id}": 10}.get(operation.rpartition("config/")[2], 15)
        limit = int((per_second if method == "GET" else 5) * self._prism.faults.rate_factor)
        second, used = self._windows.get(operation, (0, 0))
        used = used + 1 if second == (now := int(time.time())) else 1
        self._windows[operation] = now, used
        headers["X-Api-Ratelimit-Limit"] = str(limit)
        headers["X-Api-Ratelimit-Remaining"] = str(max(0, limit - used))
        headers["X-Api-Ratelimit-Refresh-Period-Seconds"] = "1"
        if used > limit:
            raise Refusal(429, "PLAT-10003", "RATE_LIMIT_EXCEEDED", "too many requests")

    def _answer(self, request: Request, path: str, headers: dict[str, str]) -> tuple[int, Object]:
        prism, method = self._prism, request.method
        if method == "GET" and path in inventory.LISTS:
            return 200, _page(inventory.LISTS[path], request.query)
        if method == "GET" and (
            task := prism.tasks.get(path.removeprefix("prism/v4.0/config/tasks/"))
        ):
            return 200, {"data": task.shown()}
        if (method, path) == ("POST", "nutanix/v3/projects/list"):
            asked = json.loads(request.body)
            rows = inventory.PROJECTS[asked.get("offset", 0) :][: asked.get("length", 20)]
            return 200, {"entities": rows, "metadata": {"total_matches": len(inventory.PROJECTS)}}
        found = _VMS.fullmatch(path)
        if not found or found[1] not in prism.faults.versions:
            return 404, {"message": f"no route for {path}"}
        version, vm_id, action = found.groups()
        if method != "GET":
            return 202, {"data": {"extId": self._write(request, version, vm_id, action).ext_id}}
        if vm_id:
            headers["ETag"] = prism.vm(vm_id).etag
            return 200, {"data": prism.shown(prism.vm(vm_id))}
        old = [vm for vm in prism.vms.values() if time.time() - vm.created >= prism.faults.list_lag]
        return 200, _page([prism.shown(vm) for vm in old], request.query)

    def _write(self, request: Request, version: str, vm_id: str | None, action: str | None) -> Task:
        prism, request_id = self._prism, request.headers["NTNX-Request-Id"]
        if not request_id:
            raise Refusal(400, "VMM-30400", "REQUEST_ID_MISSING", "the request id is missing")
        if not re.fullmatch(_UUID, request_id):
            raise Refusal(400, "VMM-30401", "REQUEST_ID_INVALID", "the request id is not a UUID")
        if request_id not in prism.requests:
            if request.method != ("DELETE" if vm_id and not action else "POST"):
                raise Refusal(405, "PLAT-10001", "NOT_ALLOWED", "the method is not allowed")
            prism.requests[request_id] = (
                prism.act(action or "delete", vm_id, request.headers["If-Match"])
                if vm_id
                else prism.create(json.loads(request.body), version)
            )
        task = prism.requests[request_id]
        if prism.faults.take_lost_reply(task.operation):
            raise HangUp
        return task


def _page(rows: list[Object], query: dict[str, str]) -> Object:
    page, limit = int(query.get("$page", 0)), int(query.get("$limit", 50))
    where = query.get("$filter")
    if limit > 100:
        raise Violation("$limit must be at most 100")
    if where and not re.fullmatch(f"{_TERM}( and {_TERM})*", where):
        raise Refusal(400, "PLAT-10002", "INVALID_FILTER", "the filter cannot be parsed")
    for name, value in re.findall(_TERM, where or ""):
        rows = [row for row in rows if row.get(name) == value.replace("''", "'")]
    shown = rows[page * limit :][:limit]
    return {"metadata": {"totalAvailableResults": len(rows)}} | ({"data": shown} if shown else {})
