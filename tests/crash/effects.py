"""Lets a fault strike inside a step, just after any call that changes the world outside."""

from contextvars import ContextVar
from functools import wraps

from wherry.kube.client import Kube
from wherry.net.rest import Rest
from wherry.transfer.client import PodClient
from wherry.vendors.vsphere.snapshots import VsphereSnapshots
from wherry.vendors.vsphere.source import VsphereSource

AFTER_EACH = ContextVar("after_each", default=lambda effect: None)
"""Called with the name of each effect that the current attempt has had."""


class Died(BaseException):
    """Not an Exception, so that no step can handle it."""


def _hook(owner, method, name_of):
    call = getattr(owner, method)

    @wraps(call)
    async def hooked(self, *args, **options):
        result = await call(self, *args, **options)
        if effect := name_of(*args):
            AFTER_EACH.get()(effect)
        return result

    setattr(owner, method, hooked)


def _unless_a_read(method, path):
    return method != "GET" and f"{method} {path}"


def _hook_transfer_pod():
    create, call = PodClient.__init__, PodClient._call

    def created(self, *args):
        create(self, *args)
        # The threads that write do not inherit the attempt's context.
        self.after_each = AFTER_EACH.get()

    def called(self, name, *args, **fields):
        result = call(self, name, *args, **fields)
        self.after_each(f"{name} in the transfer pod")
        return result

    PodClient.__init__, PodClient._call = created, called


def install():
    _hook_transfer_pod()
    _hook(Kube, "request", _unless_a_read)
    _hook(Rest, "send", _unless_a_read)
    for method in ("shut_down", "power_off", "power_on", "export", "end_exports"):
        _hook(VsphereSource, method, lambda *_, method=method: method)
    for method in ("take", "remove", "track_changes", "restore_tracking"):
        _hook(VsphereSnapshots, method, lambda *_, method=method: method)
