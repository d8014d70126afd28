"""The server: logins, and the dispatch of SOAP calls and disk downloads."""

import re
import secrets
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pyVmomi import vim, vmodl

from wherry_lab.parts.vsphere import inventory
from wherry_lab.parts.vsphere.lease import Lease
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.parts.vsphere.soap import Call, Managed, fault_reply, service_versions
from wherry_lab.web import HangUp, Reply, Request

USERNAME = "importer@vsphere.local"

_NEED_LICENCE = ("ExportVm", "ShutdownGuest", "PowerOffVM_Task", "PowerOnVM_Task")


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


# Those that an export can need. Nobody holds a privilege that does not exist.
_PRIVILEGES = {
    "Datastore.Browse",
    "VApp.Export",
    "VirtualMachine.Interact.PowerOff",
    "VirtualMachine.Interact.PowerOn",
}


class AuthorizationManager(Managed):
    vim_type = vim.AuthorizationManager

    def HasPrivilegeOnEntity(
        self, _: object, entity: Any, key: str, asked: list[str]
    ) -> list[bool]:
        vm = self.objects[entity._moId]
        assert isinstance(vm, Machine)
        return [name in _PRIVILEGES and name not in vm.behaviour.denied for name in asked]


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
        self.cookies_at_hosts = 0
        search = inventory.SearchIndex(self.objects)
        search.root = self.root
        self._content = vim.ServiceInstanceContent(
            rootFolder=self.root.ref,
            propertyCollector=inventory.PropertyCollector(self.objects).ref,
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
        cookie = re.search(r'vmware_soap_session="(\w+)"', request.headers.get("Cookie", ""))
        login = self.logins.get(cookie[1] if cookie else "") or Login(self.about.apiVersion)
        if call.method == "Login":
            self.logins[login.cookie] = login
            headers["Set-Cookie"] = (
                f'vmware_soap_session="{login.cookie}"; Path=/; HttpOnly; Secure'
            )
        try:
            if not login.valid and call.method not in ("RetrieveServiceContent", "Login"):
                raise vim.fault.NotAuthenticated(msg="The session is not authenticated")
            if call.method in _NEED_LICENCE and "hypervisor" in self.licences.edition:
                raise vim.fault.RestrictedVersion(msg="The licence prohibits this operation")
            target = self.objects.get(call.target._moId)
            if target is None or (isinstance(target, Lease) and target.login is not login):
                raise vmodl.fault.ManagedObjectNotFound(obj=call.target, msg="It has been deleted")
            body = call.invoke(target, login)
        except vmodl.MethodFault as fault:
            return Reply(500, fault_reply(fault), headers)
        if call.method in self.lose_replies:
            self.lose_replies.remove(call.method)
            raise HangUp
        return Reply(200, body, headers)
