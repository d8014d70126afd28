"""vSphere's SOAP protocol, read and written with pyVmomi's own types."""

import itertools
from typing import Any, ClassVar
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from pyVmomi import SoapAdapter, VmomiSupport, vmodl

VERSION = "vim.version.v8_0_3_0"

_NAMESPACE = "urn:vim25"
_PREFIXES = SoapAdapter.SOAP_NSMAP | {_NAMESPACE: ""}
_numbers = itertools.count(1)


def service_versions(version: str) -> bytes:
    return (
        '<?xml version="1.0"?><namespaces version="1.0"><namespace><name>urn:vim25</name>'
        f"<version>{version}</version><priorVersions><version>7.0.3.0</version></priorVersions>"
        "</namespace></namespaces>"
    ).encode()


class Managed:
    """A managed object. Its properties and methods have the names that they have on the wire."""

    vim_type: ClassVar[Any]
    prefix: ClassVar[str] = "object"

    def __init__(self, objects: dict[str, "Managed"], moid: str | None = None) -> None:
        self.moid = moid or f"{self.prefix}-{next(_numbers)}"
        self.ref = self.vim_type(self.moid)
        self.objects = objects
        objects[self.moid] = self


class Call:
    def __init__(self, body: bytes, version: str) -> None:
        self._version = f"vim.version.v{version.replace('.', '_')}"
        self._element = ElementTree.fromstring(body).findall("{*}Body/*")[0]
        self.method = self._element.tag.rpartition("}")[2]
        this = self._element.findall("{*}_this")[0]
        self.moid, self.type_name = this.text or "", this.attrib["type"]

    @property
    def target(self) -> Any:
        return VmomiSupport.GuessWsdlType(self.type_name)(self.moid)

    def text(self, parameter: str) -> str:
        return self._element.findtext(f"{{*}}{parameter}") or ""

    def invoke(self, target: Managed, caller: object) -> bytes:
        if self.method == "Fetch":
            name = self.text("prop")
            return self.reply(getattr(target, name), self.target._GetPropertyInfo(name).type)
        if not hasattr(target, self.method):
            raise vmodl.fault.MethodNotFound(receiver=self.target, method=self.method)
        info = VmomiSupport.GetWsdlMethod(_NAMESPACE, self.method).info
        result = getattr(target, self.method)(caller, *map(self._argument, info.params))
        return self.reply(result, info.result)

    def _argument(self, parameter: Any) -> Any:
        many = issubclass(parameter.type, list)
        kind = parameter.type.Item if many else parameter.type
        values = [_decode(one, kind) for one in self._element.findall(f"{{*}}{parameter.name}")]
        return values if many else next(iter(values), None)

    def reply(self, value: Any, kind: Any) -> bytes:
        text = ""
        if value is not None:
            value = kind(value) if issubclass(kind, list) else value
            info = VmomiSupport.Object(
                name="returnval", type=kind, version=self._version, flags=VmomiSupport.F_OPTIONAL
            )
            text = SoapAdapter.SerializeToStr(value, info, self._version, _PREFIXES)
        return self.reply_with(text)

    def reply_with(self, text: str) -> bytes:
        tag = f"{self.method}Response"
        return _envelope(f'<{tag} xmlns="{_NAMESPACE}">{text}</{tag}>')


def _decode(element: ElementTree.Element, kind: Any) -> Any:
    # Types in xsi:type have no prefix, so the default namespace must survive the cut.
    for node in element.iter():
        node.tag = node.tag.rpartition("}")[2]
    element.set("xmlns", _NAMESPACE)
    return SoapAdapter.Deserialize(ElementTree.tostring(element), kind)


def fault_reply(fault: Any) -> bytes:
    message, fault.msg = fault.msg or fault._wsdlName, None
    info = VmomiSupport.Object(
        name=f"{fault._wsdlName}Fault", type=object, version=VERSION, flags=0
    )
    detail = SoapAdapter.SerializeFaultDetail(fault, info, VERSION, _PREFIXES)
    detail = detail.replace(" ", f' xmlns="{_NAMESPACE}" ', 1)
    return _envelope(
        f"<soapenv:Fault><faultcode>ServerFaultCode</faultcode>"
        f"<faultstring>{escape(message)}</faultstring>"
        f"<detail>{detail}</detail></soapenv:Fault>"
    )


def _envelope(body: str) -> bytes:
    return f"{SoapAdapter.XML_HEADER}{SoapAdapter.SOAP_START}{body}{SoapAdapter.SOAP_END}".encode()
