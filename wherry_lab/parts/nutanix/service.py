"""The HTTP side: logins, rate limits, roles and request ids."""

import base64
import json
import re
import secrets
import time
from collections.abc import Callable
from urllib.parse import unquote

from wherry_lab.base import Object
from wherry_lab.parts.nutanix import inventory, schema
from wherry_lab.parts.nutanix.lists import page
from wherry_lab.parts.nutanix.prism import Prism, Refusal, Task, Violation
from wherry_lab.web import HangUp, Reply, Request

USERNAME = "admin"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_VMS = re.compile(rf"vmm/(v4\.\d)/ahv/config/vms(?:/({_UUID}))?(?:/\$actions/(power-o(?:n|ff)))?")
_DETACH = re.compile(rf"volumes/v4\.0/config/volume-groups/({_UUID})/\$actions/detach-vm")
_COOKIE = "NTNX_IAM_SESSION"


class Service:
    def __init__(self, prism: Prism) -> None:
        self._prism = prism
        self.password = secrets.token_hex(12)
        self.sessions: set[str] = set()
        self._windows: dict[str, tuple[int, int]] = {}

    def handle(self, request: Request) -> Reply:
        path = unquote(request.path).removeprefix("/api/")
        with self._prism.current() as prism:
            if prism.faults.outage:
                return Reply(prism.faults.outage, b"no healthy upstream")
            headers: dict[str, str] = {}
            if prism.faults.refuse_logins or not self._is_logged_in(request, headers):
                return Reply.json({"message": "invalid credentials"}, 401)
            try:
                self._admit(request, path, headers)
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

    def _is_logged_in(self, request: Request, headers: dict[str, str]) -> bool:
        if (given := request.headers["Authorization"]) is None:
            return request.headers["Cookie"] in self.sessions
        self._prism.calls["login"] += 1
        if given != f"Basic {base64.b64encode(f'{USERNAME}:{self.password}'.encode()).decode()}":
            return False
        self.sessions.add(cookie := f"{_COOKIE}={secrets.token_hex(16)}")
        headers["Set-Cookie"] = f"{cookie}; Path=/; Secure; HttpOnly"
        return True

    def _admit(self, request: Request, path: str, headers: dict[str, str]) -> None:
        operation = f"{request.method} {re.sub(f'[^/]*{_UUID}', '{id}', path)}"
        self._prism.calls[operation] += 1
        self._throttle(request.method, operation, headers)
        roles = set(self._prism.faults.roles)
        if not roles & schema.ROLES.get(operation, roles):
            raise Refusal(403, "PLAT-10007", "FORBIDDEN", f"access to {operation} is denied")
        # The schemas name no other type. Whether the real gateway minds one is not known.
        if request.headers.get("Content-Type", "application/json") != "application/json":
            raise Refusal(415, "PLAT-10008", "UNSUPPORTED_MEDIA_TYPE", "only JSON is accepted")

    def _throttle(self, method: str, operation: str, headers: dict[str, str]) -> None:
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
            return 200, page(path, inventory.LISTS[path], request.query)
        if method == "GET" and path.startswith(f"{schema.IMAGES}/"):
            if image := next((i for i in inventory.IMAGES if path.endswith(i["extId"])), None):
                return 200, {"data": image}
            raise Refusal(404, "VMM-20005", "ENTITY_NOT_FOUND", "the entity was not found")
        if method == "POST" and (group := _DETACH.fullmatch(path)):
            vm_id = json.loads(request.body)["extId"]
            return self._once(request, lambda: prism.detach(group[1], vm_id))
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
        if method not in ("GET", "DELETE" if vm_id and not action else "POST"):
            raise Refusal(405, "PLAT-10001", "NOT_ALLOWED", "the method is not allowed")
        if method != "GET" and vm_id:
            etag = request.headers["If-Match"]
            return self._once(request, lambda: prism.act(action or "delete", vm_id, etag))
        if method != "GET":
            return self._once(request, lambda: prism.create(json.loads(request.body), version))
        if vm_id:
            headers["ETag"] = prism.vm(vm_id).etag
            return 200, {"data": prism.shown(prism.vm(vm_id))}
        old = [vm for vm in prism.vms.values() if time.time() - vm.created >= prism.faults.list_lag]
        return 200, page(schema.VMS, [prism.shown(vm) for vm in old], request.query)

    def _once(self, request: Request, start: Callable[[], Task]) -> tuple[int, Object]:
        prism, request_id = self._prism, request.headers["NTNX-Request-Id"]
        if not request_id:
            raise Refusal(400, "VMM-30400", "REQUEST_ID_MISSING", "the request id is missing")
        if not re.fullmatch(_UUID, request_id):
            raise Refusal(400, "VMM-30401", "REQUEST_ID_INVALID", "the request id is not a UUID")
        if request_id not in prism.requests:
            prism.requests[request_id] = start()
        elif prism.faults.replay == "refused":
            raise Refusal(400, "VMM-30402", "REQUEST_ID_USED", "the request id was used before")
        elif prism.faults.replay == "failed task":
            return 202, {"data": {"extId": prism.duplicate().ext_id}}
        task = prism.requests[request_id]
        if prism.faults.take_lost_reply(task.operation):
            raise HangUp
        return 202, {"data": {"extId": task.ext_id}}
