"""The internal part of the API that gives out NFC tickets, of which pyVmomi knows nothing."""

import random
import time
import uuid
from typing import Any

from pyVmomi import vim

from wherry_lab.base import LOOPBACK
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.parts.vsphere.nfc.server import NfcServer, Ticket


def service_id(about: Any) -> str:
    return "ha-nfc-service" if about.apiType == "HostAgent" else "nfcService"


def internal_content(about: Any) -> str:
    return (
        '<returnval><agentManager type="AgentManager">agentManager</agentManager>'
        f'<nfcService type="NfcService">{service_id(about)}</nfcService>'
        '<serviceDirectory type="ServiceDirectory">serviceDirectory</serviceDirectory></returnval>'
    )


def issue(vm: Machine, server: NfcServer, about: Any) -> Any:
    behaviour, bare_host = vm.behaviour, about.apiType == "HostAgent"
    session = str(uuid.uuid4())
    if behaviour.nfc_version == 2:
        session = f"52 {random.randbytes(7).hex(' ')}-{random.randbytes(8).hex(' ')}"
    service = "nfc" if bare_host else "vpxa-nfc"
    server.tickets[session] = Ticket(vm, service, time.monotonic() + behaviour.ticket_seconds)
    trust = {"sslThumbprint": vm.host.thumbprint}
    if about.apiVersion.startswith("9"):
        trust = {"sslCertificate": vm.host.certificate}
    return vim.HostServiceTicket(
        host=None if bare_host else LOOPBACK,
        port=server.port_for(behaviour),
        service=service,
        serviceVersion="1.1",
        sessionId=session,
        **trust,
    )
