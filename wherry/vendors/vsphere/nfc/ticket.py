"""The ticket that admits one NFC connection to one VM's files. Blocking.

pyVmomi knows neither of the two calls, so they are sent as XML.
"""

import re
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from defusedxml import ElementTree
from pyVmomi import SoapAdapter

from wherry.errors import Permanent, Transient
from wherry.net.dialer import DialedConnection
from wherry.net.tls import thumbprint_of
from wherry.util.units import MIB
from wherry.vendors.vsphere.session import Session

_DEFAULT_PORT = 902
_ENVELOPE = (
    '<?xml version="1.0" encoding="UTF-8"?>'
    '<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"><soapenv:Body>'
    '<{method} xmlns="urn:vim25">{arguments}</{method}>'
    "</soapenv:Body></soapenv:Envelope>"
)


@dataclass(frozen=True)
class Ticket:
    host: str
    port: int
    thumbprint: str | None
    service: str
    session_id: str = field(repr=False)


def new_ticket(session: Session, vm: Any) -> Ticket:
    """Its lifetime is unknown, so it is to be used at once."""
    content = _call(session, "RetrieveInternalContent", _this=("ServiceInstance",) * 2)
    if not (service := content.findtext("{*}nfcService")):
        raise Permanent("NotSupported", f"{session.host} names no NFC service")
    found = _call(
        session, "NfcGetVmFiles", _this=("NfcService", service), vm=("VirtualMachine", vm._moId)
    )
    fields = {child.tag.rpartition("}")[2]: child.text or "" for child in found}
    lines = [fields.get(name, "") for name in ("service", "sessionId")]
    if not all(re.fullmatch(r"[ -~]+", line) for line in lines):
        raise Permanent("NotSupported", f"{session.host} gave an NFC ticket of an unknown form")
    thumbprint = thumbprint_of(fields.get("sslThumbprint"), fields.get("sslCertificate"))
    # A bare host does not name itself.
    host, port = fields.get("host") or session.host, int(fields.get("port") or _DEFAULT_PORT)
    return Ticket(host, port, thumbprint, *lines)


def _call(session: Session, method: str, **references: tuple[str, ...]) -> Element:
    arguments = "".join(
        f'<{name} type="{kind}">{escape(value)}</{name}>'
        for name, (kind, value) in references.items()
    )
    headers = {
        "Content-Type": "text/xml; charset=UTF-8",
        "Cookie": session.cookie,
        "SOAPAction": session.stub.versionId,
    }
    connection = DialedConnection(session.host, session.port, dialer=session.dialer, tls=True)
    try:
        body = _ENVELOPE.format(method=method, arguments=arguments).encode()
        connection.request("POST", session.stub.path, body, headers, preload_content=False)
        response = connection.getresponse()
        answer = response.read(MIB)
    finally:
        connection.close()
    if response.status == 500:
        raise SoapAdapter.SoapResponseDeserializer(session.stub).Deserialize(answer, object)
    if response.status != 200:
        raise Transient("Unreachable", f"{session.host} answered {method} with {response.status}")
    result: Element | None = ElementTree.fromstring(answer).find(".//{*}returnval")
    return Element("returnval") if result is None else result
