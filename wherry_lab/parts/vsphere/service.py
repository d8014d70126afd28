"""The server: logins, and the dispatch of SOAP calls and disk downloads."""

import re
import secrets
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pyVmomi import vim, vmodl

from wherry_lab.base import Object
from wherry_lab.parts.vsphere import folder, inventory
from wherry_lab.parts.vsphere.collector import PropertyCollector
from wherry_lab.parts.vsphere.lease import Lease
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.parts.vsphere.nfc import tickets
from wherry_lab.parts.vsphere.nfc.server import NfcServer
from wherry_lab.parts.vsphere.privileges import AuthorizationManager, authorise, changes_something
from wherry_lab.parts.vsphere.snapshots import Snapshot
from wherry_lab.parts.vsphere.soap import Call, Managed, fault_reply, service_versions
from wherry_lab.web import HangUp, Reply, Request

USERNAME = "importer@vsphere.local"


@dataclass
class Login:
    version: str
    cookie: str = field(default_factory=lambda: secrets.token_hex(20))
    valid: bool = False


class SessionManager(Managed):
    vim_type = vim.SessionManager
    password = secrets.token_urlsafe(12)
    refused = 0

    def __init__(self, objects: dict[str, Managed]) -> None:
        super().__init__(objects)
        self.accounts = {USERNAME: self.password}

    def Login(self, caller: Any, username: str, password: str, locale: object) -> Any:
        if self.accounts.get(username) != password:
            self.refused += 1
            raise vim.fault.InvalidLogin(msg="Incorrect user name or password")
        caller.valid, now = True, datetime.now(UTC)
        return vim.UserSession(
            key=secrets.token_hex(8),
            userName=username,
            fullName=username,
            loginTime=now,
            lastActiveTime=now,
            locale="en",
            messageLocale="en",
            extensionSession=False,
            ipAddress="",
            userAgent="",
            callCount=0,
        )

    def Logout(self, caller: Any) -> None:
        caller.valid = False


class LicenseManager(Managed):
    vim_type = vim.LicenseManager
    edition = ""

    @property
    def licenses(self) -> list[Any]:
        info = vim.LicenseManager.LicenseInfo
        return [
            info(licenseKey="", editionKey=self.edition, name="", total=0, costUnit="cpuPackage")
        ]


class Service(Managed):
    vim_type = vim.ServiceInstance

    def __init__(self) -> None:
        super().__init__({}, "ServiceInstance")
        self.lock = threading.RLock()
        self.logins: dict[str, Login] = {}
        self.outage = False
        self.lose_replies: list[str] = []
        self.root = inventory.Folder(self.objects, "Datacenters", None)
        self.sessions = SessionManager(self.objects)
        self.events = inventory.EventManager(self.objects)
        self.licences = LicenseManager(self.objects)
        self.collector = PropertyCollector(self.objects)
        self.calls: Counter[str] = Counter()
        self.reply_bytes = 0
        self.cookies_at_hosts = 0
        self.nfc_servers: dict[inventory.EsxiHost, NfcServer] = {}
        search = inventory.SearchIndex(self.objects)
        search.root = self.root
        self._content = vim.ServiceInstanceContent(
            rootFolder=self.root.ref,
            propertyCollector=self.collector.ref,
            viewManager=inventory.ViewManager(self.objects).ref,
            searchIndex=search.ref,
            sessionManager=self.sessions.ref,
            authorizationManager=AuthorizationManager(self.objects).ref,
            eventManager=self.events.ref,
            licenseManager=self.licences.ref,
            about=vim.AboutInfo(
                name="wherry lab",
                fullName="wherry lab's simulated vCenter",
                vendor="wherry",
                version="8.0.3",
                build="1",
                osType="linux-x64",
                productLineId="vpx",
                apiType="",
                apiVersion="",
            ),
        )
        self.about = self._content.about
        self.pose_as()

    def pose_as(
        self, version: str = "8.0.3.0", bare_host: bool = False, free: bool = False
    ) -> None:
        self.about.apiType = "HostAgent" if bare_host else "VirtualCenter"
        self.about.apiVersion = version
        edition = "hypervisor.cpuPackageCoreLimited" if free else "enterprisePlus.cpuPackage"
        self.licences.edition = f"esx.{edition}"

    def take_record(self) -> Object:
        retrievals = list(self.collector.record)
        record = {"calls": self.calls, "bytes": self.reply_bytes, "retrievals": retrievals}
        self.calls, self.reply_bytes = Counter(), 0
        self.collector.record.clear()
        return record

    def RetrieveServiceContent(self, _: object) -> Any:
        return self._content

    def handle(self, request: Request) -> Reply:
        if self.outage:
            return Reply(503, b"no healthy upstream")
        if request.path == "/sdk/vimServiceVersions.xml":
            return Reply(body=service_versions(self.about.apiVersion))
        if (request.method, request.path) == ("POST", "/sdk"):
            with self.lock:
                return self._soap(request)
        if request.path.startswith("/folder/"):
            with self.lock:
                machines = [one for one in self.objects.values() if isinstance(one, Machine)]
                is_known = self._login(request).valid
                return folder.download(request, machines) if is_known else Reply(401)
        return self.download(request)

    def download_from_host(self, request: Request) -> Reply:
        self.cookies_at_hosts += "Cookie" in request.headers
        return self.download(request)

    def download(self, request: Request) -> Reply:
        """No length and no Range: the stream is made on the fly."""
        found = re.fullmatch(r"/nfc/(lease-\w+)/disk-(\d+)\.vmdk", request.path)
        lease = self.objects.get(found[1]) if found else None
        if not found or not isinstance(lease, Lease) or lease.state != "ready":
            return Reply(404)
        headers = {"Content-Type": "application/x-vnd.vmware-streamVmdk"}
        return Reply(body=lease.stream(int(found[2])), headers=headers)

    def _soap(self, request: Request) -> Reply:
        call, headers = (
            Call(request.body, self.about.apiVersion),
            {"Content-Type": "text/xml; charset=utf-8"},
        )
        login = self._login(request)
        self.calls[call.method] += 1
        if call.method == "Login":
            self.logins[login.cookie] = login
            headers["Set-Cookie"] = (
                f'vmware_soap_session="{login.cookie}"; Path=/; HttpOnly; Secure'
            )
        try:
            if not login.valid and call.method not in ("RetrieveServiceContent", "Login"):
                raise vim.fault.NotAuthenticated(msg="The session is not authenticated")
            if changes_something(call.method) and "hypervisor" in self.licences.edition:
                raise vim.fault.RestrictedVersion(msg="The licence prohibits this operation")
            body = self._invoke(call, login)
        except vmodl.MethodFault as fault:
            return Reply(500, fault_reply(fault), headers)
        self.reply_bytes += len(body)
        if call.method in self.lose_replies:
            self.lose_replies.remove(call.method)
            raise HangUp
        return Reply(200, body, headers)

    def _login(self, request: Request) -> Login:
        cookie = re.search(r'vmware_soap_session="(\w+)"', request.headers.get("Cookie", ""))
        return self.logins.get(cookie[1] if cookie else "") or Login(self.about.apiVersion)

    def _invoke(self, call: Call, login: Login) -> bytes:
        if (call.method, call.moid) == ("RetrieveInternalContent", self.moid):
            return call.reply_with(tickets.internal_content(self.about))
        if call.type_name == "NfcService":
            return self._nfc_ticket(call)
        target = self.objects.get(call.moid)
        if target is None or (isinstance(target, Lease) and target.login is not login):
            raise vmodl.fault.ManagedObjectNotFound(obj=call.target, msg="It has been deleted")
        vm = target.machine if isinstance(target, Snapshot) else target
        if isinstance(vm, Machine):
            authorise(vm, call.method)
        return call.invoke(target, login)

    def _nfc_ticket(self, call: Call) -> bytes:
        if (call.method, call.moid) != ("NfcGetVmFiles", tickets.service_id(self.about)):
            raise vmodl.fault.InvalidRequest(msg=f"{call.moid} has no method {call.method}")
        if not isinstance(vm := self.objects.get(call.text("vm")), Machine):
            missing = vim.VirtualMachine(call.text("vm"))
            raise vmodl.fault.ManagedObjectNotFound(obj=missing, msg="It has been deleted")
        authorise(vm, call.method)
        ticket = tickets.issue(vm, self.nfc_servers[vm.host], self.about)
        return call.reply(ticket, vim.HostServiceTicket)
