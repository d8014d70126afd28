"""The safety rules, checked on the lab's timeline of one source VM and all its copies.

What a person has just done, wherry may not have seen yet. That excuses it until it comes to rest.
"""

from dataclasses import dataclass, field

from tests.interference.games import AT_REST
from wherry_lab.timeline import PERSON, WHERRY

APPROVED, JOURNAL_DELETED = "approved", "journal deleted"
_SOURCE_IS = {"on": "on", "removed": "gone"} | dict.fromkeys(
    ["shut down", "power cut", "switched off by hand"], "off"
)


@dataclass
class Copy:
    exists: bool = False
    should_run: bool = False
    runs: bool = False
    has_run: bool = False
    reported: bool = False


@dataclass
class Judge:
    name: str
    method: str
    """Image, Direct or Warm."""
    source: str = "on"
    approved: bool = False
    copies: dict = field(default_factory=dict)
    unseen: set = field(default_factory=set)
    """The source or the copies, if a person has touched them since wherry was last at rest."""
    stale: bool = False
    """The source has run since the last image was made, or since the last copy began."""
    owes_a_start: bool = False
    """wherry shut the source down, and neither it nor a person has settled where the VM runs."""

    @classmethod
    def after(cls, name, timeline, method="Image"):
        judge = cls(name, method)
        for subject, what, by, _ in timeline:
            kind, last = subject.partition("/")[0], subject.rpartition("/")[2]
            if what == AT_REST:
                judge.unseen.clear()
            elif last.startswith(f"{name}-rehearsal-"):
                judge.require(kind != "networks", "a rehearsal's VM joined a network")
                judge.require(what != "started beside a pod", "a rehearsal shared a pod's volumes")
            elif last.startswith(name) and (see := getattr(judge, f"_{kind}", None)):
                see(last, what, by)
        return judge

    def require(self, holds, rule, unless_unseen=None):
        assert holds or unless_unseen in self.unseen, f"{self.name}: {rule}"

    def require_a_good_end(self):
        somewhere = self.source != "off" or any(one.runs for one in self.copies.values())
        self.require(somewhere or not self.owes_a_start, "the VM is left switched off")

    def _vsphere(self, _, what, by):
        if what == APPROVED:
            self.approved = True
        elif what == JOURNAL_DELETED:
            self.owes_a_start = False
        elif by == PERSON:
            self.unseen.add("source")
            self.stale |= what == "on" and bool(self.copies or self.owes_a_start)
            self.owes_a_start = False
        elif what == "on":
            running = any(one.runs for one in self.copies.values())
            self.require(not running, "the source was started beside a copy", "copies")
            self.stale |= self.owes_a_start
            self.owes_a_start = False
        elif by == WHERRY:
            self.require(self.approved, "the source was shut down without an approval")
            self.owes_a_start = True
        self.source = _SOURCE_IS.get(what, self.source)

    def _kubevirt(self, name, what, _):
        self.require(what != "started beside a pod", "a copy was started on a pod's volumes")
        copy = self.copies.setdefault(name, Copy())
        copy.runs = what == "on"
        copy.has_run |= copy.runs

    def _virtualmachines(self, name, what, by):
        copy = self.copies.setdefault(name, Copy())
        if by == PERSON:
            self.unseen.add("copies")
        elif what in ("deleted", "told to stop") and copy.exists:
            self.require(not copy.reported, f"a finished import's VM was {what}")
            self.require(self.source != "gone", f"the last copy was {what}", "source")
        elif what == "told to start":
            self.require(self.source != "on", "a copy was started beside the source", "source")
            self.require(
                not self.stale or self.source == "gone", "a stale copy was started", "source"
            )
            others = [one for one in self.copies.values() if one is not copy]
            self.require(not any(one.runs for one in others), "a second copy was started", "copies")
        elif what in ("reported Running", "reported Halted"):
            self.require(copy.exists, f"{what}, but there is no such VM", "copies")
            self.require(
                copy.runs or what != "reported Running", f"{what}, but it is off", "copies"
            )
            self.require(self.source != "on", f"{what}, but the source runs", "source")
            copy.reported, self.owes_a_start = True, False
        if what == "created":
            copy.exists, copy.reported = True, False
        copy.exists &= what != "deleted"

    def _persistentvolumeclaims(self, _, what, by):
        if (what, by) == ("deleted", WHERRY):
            self.require(self.source != "gone", "the last copy of a disk was deleted", "source")
            finished = [one for one in self.copies.values() if one.exists and one.reported]
            self.require(not finished, "a finished import's disk was deleted")

    def _virtualmachineimages(self, _, what, by):
        self.stale &= (what, by) != ("created", WHERRY)

    def _leases(self, *_):
        self.stale &= self.method != "Direct"

    def _snapshots(self, _, what, by):
        self.stale &= not (what.startswith("created") and by == WHERRY and self.source == "off")
