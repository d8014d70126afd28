"""Puts on the timeline who changed a VM or its data, in the namespaces that ask for it."""

from wherry_lab.base import Object, dig
from wherry_lab.kinds import IMAGE, IMPORT, PVC, VM
from wherry_lab.objects import conditions, holds
from wherry_lab.part import Part
from wherry_lab.timeline import PERSON, WHERRY

WITNESSED = "lab.wherry.dev/witnessed"
"""The label of such a namespace."""


class Witness(Part):
    name = "witness"
    stories = ("import", "plan")

    def start(self) -> None:
        self.host.observe(VM, WITNESSED, self._vm)
        self.host.observe(PVC, WITNESSED, self._volume)
        self.host.observe(IMAGE, WITNESSED, self._volume)
        self.host.observe(IMPORT, WITNESSED, self._import, "status")

    def _vm(self, asked: Object) -> None:
        self._volume(asked)
        new, old = asked.get("object"), asked.get("oldObject")
        if new and _should_run(new) != _should_run(old):
            self._record(asked, "told to start" if _should_run(new) else "told to stop")

    def _volume(self, asked: Object) -> None:
        if what := {"CREATE": "created", "DELETE": "deleted"}.get(asked["operation"]):
            self._record(asked, what)

    def _import(self, asked: Object) -> None:
        if holds(asked["object"], "Ready") and not holds(asked["oldObject"], "Ready"):
            target = dig(asked["object"], "status", "importedVirtualMachineName")
            reason = conditions(asked["object"])["Ready"]["reason"]
            subject = f"{VM.plural}/{asked['namespace']}/{target}"
            self.host.timeline.record(subject, f"reported {reason}", WHERRY)

    def _record(self, asked: Object, what: str) -> None:
        name = (asked.get("object") or asked["oldObject"])["metadata"]["name"]
        by = WHERRY if ":wherry-system:" in asked["userInfo"]["username"] else PERSON
        subject = f"{asked['resource']['resource']}/{asked['namespace']}/{name}"
        self.host.timeline.record(subject, what, by)


def _should_run(vm: Object | None) -> bool:
    return bool(dig(vm, "spec", "runStrategy", default="Halted") != "Halted")
