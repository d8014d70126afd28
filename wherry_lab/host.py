"""The process in which all parts run: `python -m wherry_lab.host LAB_DIR`."""

import importlib
import json
import logging
import pkgutil
import sys
import threading
from pathlib import Path
from typing import Any

import wherry_lab.parts
from wherry_lab.api import ApiError
from wherry_lab.base import LabError, Object
from wherry_lab.crds import install_crds
from wherry_lab.lab import Lab
from wherry_lab.part import Host, Part
from wherry_lab.web import Reply, Request, Server

log = logging.getLogger(__name__)


def _chosen(wanted: set[str]) -> list[type[Part]]:
    for found in pkgutil.walk_packages(wherry_lab.parts.__path__, "wherry_lab.parts."):
        importlib.import_module(found.name)
    return [
        kind
        for kind in Part.known
        if wanted & {kind.name, *kind.stories} or ("all" in wanted and kind.stories)
    ]


def _add_part(host: Host, name: str) -> None:
    """Start a part that no story needs, unless it runs already."""
    for kind in _chosen({name}):
        if kind.name not in host.parts:
            part = kind(host)
            part.start()
            # A new dict, because other calls may be going through the old one.
            host.parts = host.parts | {kind.name: part}


def _state(host: Host) -> Object:
    state: Object = {
        "vsphere": {"vms": [], "openLeases": 0},
        "proxmox": {"guests": []},
        "nutanix": {"vms": []},
        "volumes": {},
    }
    for part in host.parts.values():
        for name, share in part.state().items():
            state[name] = state.get(name, {}) | share
    return state


def _call(host: Host, part: str, method: str, args: list[Any], kwargs: Object) -> Any:
    match part, method:
        case "host", "state":
            return _state(host)
        case "host", "timeline":
            return host.timeline.about(*args) if args else host.timeline.pairs()
        case "host", "record":
            return host.timeline.record(*args)
        case "host", "add_part":
            return _add_part(host, *args)
        case "host", "reset":
            for one in host.parts.values():
                one.reset()
            return None
    function = getattr(host.parts.get(part), method, None)
    if function is None or not hasattr(function, "is_control"):
        raise LabError(f"this lab has no {part}.{method}")
    return function(*args, **kwargs)


def main(directory: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    lab = Lab(directory)
    host = Host(directory, lab.api)
    kinds = _chosen(set(lab.config["stories"]))
    host.parts = {kind.name: kind(host) for kind in kinds}
    foreign = [crd.manifest() for crd in dict.fromkeys(crd for kind in kinds for crd in kind.crds)]
    lab.await_api()
    install_crds(lab.api, [*foreign, *lab.product_manifests("crds")])
    for part in host.parts.values():
        part.start()

    def handle(request: Request) -> Reply:
        # Browsers cannot send this header to another origin unasked, so web pages are kept out.
        if request.headers["Authorization"] != lab.config["token"]:
            return Reply.json("unauthorised", 401)
        try:
            return Reply.json(_call(host, **json.loads(request.body)))
        except ApiError as error:
            return Reply.json([error.code, str(error)], 502)
        except Exception as error:
            if not isinstance(error, LabError):
                log.exception("a control call failed")
            return Reply.json(str(error) if isinstance(error, LabError) else repr(error), 500)

    Server(handle, port=lab.config["ports"]["control"])
    threading.Event().wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
