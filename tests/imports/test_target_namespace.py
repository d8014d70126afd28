"""A VM may go to another namespace, but only where the import's author may create VMs."""

import json
from datetime import UTC, datetime

import pytest

from tests.support.guest import add_cron_job, end_job
from tests.support.imports import Import
from tests.support.plans import Plan, wave
from tests.support.runs import wherry
from tests.support.waiting import eventually
from wherry.resources.target_policy import POLICY_NAME
from wherry_lab.api import Resource
from wherry_lab.base import LabError
from wherry_lab.kinds import IMPORT, JOB, NAMESPACE, NETWORK, PLAN, PVC, VM

pytestmark = pytest.mark.slow

BINDING = Resource(
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    namespaced=False,
)


class Author:
    """May write imports and plans at the site, and create VMs only in `allowed`."""

    def __init__(self, site):
        self.site, self.name = site, f"author-of-{site.namespace}"
        self.allowed, self.other = (add_namespace(site, name) for name in ("apps", "other"))
        self._grant(site.namespace, "*", "virtualmachineimports,importplans")
        self._grant(self.allowed, "create", "virtualmachines.kubevirt.io")

    def _grant(self, namespace, verb, resources):
        kubectl, where = self.site.lab.kubectl, f"--namespace={namespace}"
        kubectl("create", "role", "author", where, f"--verb={verb}", f"--resource={resources}")
        kubectl("create", "rolebinding", "author", where, "--role=author", f"--user={self.name}")

    def kubectl(self, *args, stdin=None):
        own = f"--as={self.name}", f"--namespace={self.site.namespace}", "--output=json"
        return json.loads(self.site.lab.kubectl(*args, *own, stdin=stdin))

    def create(self, kind, spec, *flags):
        manifest = kind.manifest({"metadata": {"generateName": "mine-"}, "spec": spec})
        return self.kubectl("create", "-f", "-", *flags, stdin=json.dumps(manifest))

    def patch(self, obj, patch):
        name = obj["kind"], obj["metadata"]["name"]
        return self.kubectl("patch", *name, "--type=merge", f"--patch={json.dumps(patch)}")

    def is_refused(self):
        words = f"may not create VirtualMachines in the target namespace {self.other}"
        return pytest.raises(LabError, match=words)


def add_namespace(site, suffix):
    name = f"{site.namespace}-{suffix}"
    site.api.create(NAMESPACE, {"metadata": {"name": name}})
    site.api.create(NETWORK, {"metadata": {"namespace": name, "name": "vlan"}, "spec": {}})
    return name


def test_the_vm_and_its_volumes_go_to_the_target_and_a_job_stays_at_home(site):
    author, vms = Author(site), [site.vm(), site.vm(), site.vm(flip=[0] * 10)]
    add_cron_job(site, "app")
    options = [{"beforeShutdown": {"job": "app"}}, {"transfer": "Direct"}, {"transfer": "Direct"}]
    specs = [
        site.spec(vm, targetNamespace=author.allowed, **more)
        for vm, more in zip(vms, options, strict=True)
    ]
    image, direct, failed = (
        Import(site.lab, author.create(IMPORT, spec), vm)
        for vm, spec in zip(vms, specs, strict=True)
    )
    assert end_job(site)["WHERRY_VIRTUAL_MACHINE_NAMESPACE"] == author.allowed
    for one in (image, direct):
        assert one.succeeds()["targetNamespace"] == author.allowed
        assert one.target["metadata"]["namespace"] == author.allowed
    failed.fails("ChecksumMismatch")
    failed.assert_rolled_back()
    assert site.api.list(VM, site.namespace) == site.api.list(PVC, site.namespace) == []
    assert site.api.list(JOB, author.allowed) == []
    shown = wherry("status", f"import/{image.name}", "-n", site.namespace, env=site.lab.env)
    assert shown.returncode == 0 and "is running" in shown.stdout, shown.stdout

    author.patch(image.obj, {"spec": {"rollback": True}})
    eventually(lambda: image.source["powerState"] == "poweredOn")
    assert image.target["spec"]["runStrategy"] == "Halted"
    image.assert_never_together()


def test_nobody_can_name_or_act_in_a_namespace_where_they_may_not_create_vms(site):
    author, vm = Author(site), site.vm()
    spec = site.spec(vm, dryRun=True)
    with author.is_refused():
        author.create(IMPORT, spec | {"targetNamespace": author.other})
    mine = author.create(IMPORT, spec | {"targetNamespace": site.namespace})
    with author.is_refused():
        author.patch(mine, {"spec": {"targetNamespace": author.other}})

    theirs = site.start(vm, dryRun=True, targetNamespace=author.other).ends()
    author.patch(theirs, {"metadata": {"labels": {"seen": "yes"}}})
    for patch in (
        {"spec": {"dryRun": False}},
        {"spec": {"targetNamespace": None, "rollback": True}},
        {"metadata": {"labels": {"wherry.dev/owner": "a-plan"}}},
    ):
        with author.is_refused():
            author.patch(theirs, patch)

    plan = {"sourceCluster": spec["sourceCluster"], "waves": [wave("all", vm)], "dryRun": True}
    author.create(PLAN, plan | {"targetNamespaces": [author.allowed]}, "--dry-run=server")
    with author.is_refused():
        author.create(PLAN, plan | {"targetNamespaces": [author.allowed, author.other]})
    # The longest list, and an edit that drops six, fit into the budget of CEL.
    names = [f"team-{number}" for number in range(26)]
    wide = Plan(site, wave("all", vm), targetNamespaces=names[:20], dryRun=True)
    wide.edit(targetNamespaces=names[6:])

    misspelt = site.start(vm, targetNamespace=f"{author.allowed}s")
    assert (
        f"did you mean '{author.allowed}'?" in misspelt.is_refused("NamespaceNotFound")["message"]
    )


def test_the_worker_refuses_what_the_policy_has_not_seen(site):
    target, vm = add_namespace(site, "apps"), site.vm()
    binding = site.api.get(BINDING, None, POLICY_NAME)
    site.api.delete(BINDING, None, POLICY_NAME)
    try:
        early = site.start(vm, targetNamespace=target)
        plan = Plan(site, {"name": "all", "vms": [{"name": "absent"}]}, targetNamespaces=[target])
        assert "is not in force" in early.is_refused("TargetNamespaceNotAllowed")["message"]
    finally:
        made = site.api.create(BINDING, binding | {"metadata": {"name": POLICY_NAME}})
        since = datetime.fromisoformat(made["metadata"]["creationTimestamp"])
        eventually(lambda: (datetime.now(UTC) - since).seconds >= 1)
    assert "is older" in early.edit(dryRun=True).is_refused("TargetNamespaceNotAllowed")["message"]

    # The worker makes this import now, but on the word of a plan that nobody has checked.
    plan.edit(waves=[{"name": "all", "vms": [{"name": vm.name, "targetNamespace": target}]}])
    member = plan.import_of(vm)
    eventually(lambda: f"{plan.name} is older" in member.status.get("message", ""))
    assert member.source["powerState"] == "poweredOn"


@pytest.mark.long
def test_a_plan_puts_each_vm_into_its_namespace(site):
    targets, vms = [add_namespace(site, name) for name in "ab"], [site.vm(), site.vm()]
    listed = [{"name": vm.name, "targetNamespace": to} for vm, to in zip(vms, targets, strict=True)]
    Plan(site, {"name": "all", "vms": listed}, targetNamespaces=targets).ends("Succeeded")
    for vm, target in zip(vms, targets, strict=True):
        assert site.api.get(VM, target, vm.name)["status"]["ready"]
