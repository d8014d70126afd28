"""The property collector, which reads chosen properties of many objects in pages."""

import secrets
from collections import deque
from dataclasses import dataclass
from typing import Any

from pyVmomi import VmomiSupport, vmodl

from wherry_lab.base import Object
from wherry_lab.parts.vsphere.inventory import View
from wherry_lab.parts.vsphere.soap import Managed

_Collector = vmodl.query.PropertyCollector
# A server may send fewer objects than maxObjects allows, so only the token says that more follow.
_LARGEST_PAGE = 100


@dataclass
class _Retrieval:
    login: object
    rest: deque[Managed]
    types: dict[str, Any]
    """Of the properties, by their paths."""
    record: Object


class PropertyCollector(Managed):
    """Reads properties of one object, or of a view's members."""

    vim_type = _Collector

    def __init__(self, objects: dict[str, Managed]) -> None:
        super().__init__(objects)
        self._open: dict[str, _Retrieval] = {}
        self.record: deque[Object] = deque(maxlen=1000)

    def RetrievePropertiesEx(self, login: object, specs: list[Any], options: Any) -> Any:
        asked, wanted = specs[0].objectSet[0].obj, specs[0].propSet[0]
        if options.maxObjects is not None and options.maxObjects <= 0:
            raise vmodl.fault.InvalidArgument(invalidProperty="maxObjects")
        types = {path: _type_at(wanted.type, path) for path in wanted.pathSet}
        if not (found := self.objects.get(asked._moId)):
            raise vmodl.fault.ManagedObjectNotFound(obj=asked, msg="It has been deleted")
        members = found.members if isinstance(found, View) else [found]
        record = {
            "type": wanted.type._wsdlName,
            "paths": list(types),
            "maxObjects": options.maxObjects,
            "pages": [],
        }
        self.record.append(record)
        rest = deque[Managed](one for one in members if isinstance(one.ref, wanted.type))
        return self._page(_Retrieval(login, rest, types, record)) if rest else None

    def ContinueRetrievePropertiesEx(self, login: object, token: str) -> Any:
        if token not in self._open or self._open[token].login is not login:
            raise vmodl.fault.InvalidArgument(invalidProperty="token")
        return self._page(self._open.pop(token))

    def _page(self, retrieval: _Retrieval) -> Any:
        rest, record = retrieval.rest, retrieval.record
        size = min(record["maxObjects"] or _LARGEST_PAGE, _LARGEST_PAGE, len(rest))
        contents = [_content(rest.popleft(), retrieval.types) for _ in range(size)]
        record["pages"].append(size)
        page = _Collector.RetrieveResult(objects=contents)
        if rest:
            page.token = secrets.token_hex(8)
            self._open[page.token] = retrieval
        return page


def _type_at(kind: Any, path: str) -> Any:
    """A path leads through data objects only: not through an array, nor to another object."""
    for depth, name in enumerate(path.split(".")):
        is_open = depth == 0 or issubclass(kind, VmomiSupport.DataObject)
        fields = {one.name: one.type for one in kind._GetPropertyList()} if is_open else {}
        if name not in fields:
            raise vmodl.query.InvalidProperty(name=path, msg=f"There is no property {path}")
        kind = fields[name]
    return kind


def _content(one: Managed, types: dict[str, Any]) -> Any:
    tops = {top: getattr(one, top) for top in {path.partition(".")[0] for path in types}}
    found = []
    for path, kind in types.items():
        top, *below = path.split(".")
        value = tops[top]
        for name in below:
            value = None if value is None else getattr(value, name)
        # What is unset is left out.
        if value is not None and (value or not issubclass(kind, list)):
            typed = kind(value) if issubclass(kind, list | VmomiSupport.Enum) else value
            found.append(vmodl.DynamicProperty(name=path, val=typed))
    return _Collector.ObjectContent(obj=one.ref, propSet=found)
