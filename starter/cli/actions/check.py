"""Checking a plan's manifest: its dry run, and an estimate for each wave."""

import json
from contextlib import suppress
from datetime import UTC, datetime

from starter.cli.actions.display import note, print_document
from starter.cli.actions.dry_plan import dry_run
from starter.cli.actions.session import Session
from starter.cli.actions.verdict import failure_of, print_verdict
from starter.cli.options import Format
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.errors import Forbidden
from wherry.plans.check.edition import next_edition
from wherry.plans.check.estimate import estimate
from wherry.plans.check.rates import Rates, rates_of
from wherry.plans.check.verdict import sort_out
from wherry.plans.snapshot import PlanSnapshot
from wherry.plans.store import PlanStore, as_text
from wherry.resources.imports import IMPORT, SourceRef
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import Object, dig
from wherry.resources.plans import PLAN, PlanSpec
from wherry.resources.registry import source_kind_named
from wherry.resources.sources import SourceSpec
from wherry.util.names import did_you_mean
from wherry.vendors.kubevirt.cdi import default_class


async def check_plan(session: Session, manifest: Object, rate: int | None, output: Format) -> None:
    kube, namespace = await session.kube(), session.namespace
    spec = parse(PlanSpec, manifest["spec"], "spec")
    source = await _source(kube, spec.source_cluster, namespace)
    # Before the dry run, or its imports would be read as well.
    rates = await _rates(kube, namespace, spec.source_cluster, rate)
    live = await _live(kube, namespace, manifest, spec)
    if live and live.roster.frozen and any(wave.folders or wave.patterns for wave in spec.waves):
        note("Note: the plan has begun, so its folders and patterns select no further VMs")
    edition, checked = next_edition(spec, live), []
    if waves := edition.waves_to_check:
        rest = manifest | {"spec": manifest["spec"] | {"waves": waves}}
        checked = await dry_run(kube, namespace, rest)
    found = sort_out(checked, edition, await _default_class(kube))
    now = datetime.now(UTC).replace(microsecond=0)
    verdict = found.verdict(rates, estimate(spec, source, found.workloads, rates, now))
    if output is Format.TABLE:
        print_verdict(verdict, found.workloads, source)
    else:
        print_document(verdict.model_dump(mode="json"), output)
    if not verdict.passed:
        raise Permanent("CheckFailed", failure_of(verdict))


async def _source(kube: Kube, ref: SourceRef, home: str) -> SourceSpec:
    """The dry run would wait a quarter of an hour for a source that is missing or broken."""
    kind, namespace = source_kind_named(ref.kind), ref.namespace or home
    what = f"{kind.kind} {namespace}/{ref.name}"
    if (obj := await kube.get(kind, namespace, ref.name)) is None:
        names = [other["metadata"]["name"] for other in await kube.list(kind, namespace)]
        parts = f"there is no {what}", did_you_mean(ref.name, names)
        raise Permanent("NotFound", "; ".join(filter(None, parts)))
    is_current = dig(obj, "status", "observedGeneration") == obj["metadata"]["generation"]
    if is_current and dig(obj, "status", "status") == "clusterNotReady":
        raise Permanent("SourceNotReady", f"{what} is not ready: {obj['status'].get('message')}")
    return parse(kind.spec, obj["spec"], what)


async def _rates(kube: Kube, namespace: str, source: SourceRef, given: int | None) -> Rates:
    # Parsed one at a time, since each then takes several times the room of its text.
    found, _ = await kube.snapshot(IMPORT, namespace, {}, transform=as_text)
    imports = (json.loads(one["text"]) for one in found)
    return rates_of((obj for obj in imports if _is_from(obj, source)), given)


async def _default_class(kube: Kube) -> str:
    with suppress(Forbidden):
        return str(dig(await default_class(kube), "metadata", "name", default=""))
    return ""


async def _live(
    kube: Kube, namespace: str, manifest: Object, spec: PlanSpec
) -> PlanSnapshot | None:
    """Of the plan that applying the manifest would update."""
    plan = await kube.get(PLAN, namespace, manifest["metadata"]["name"])
    if plan is None or not _is_from(plan, spec.source_cluster):
        return None
    return await PlanStore(kube, ObjectRef.of(plan)).read()


def _is_from(obj: Object, source: SourceRef) -> bool:
    its, home = dig(obj, "spec", "sourceCluster", default={}), obj["metadata"]["namespace"]
    place = its.get("kind", "").lower(), its.get("namespace") or home, its.get("name")
    return place == (source.kind.lower(), source.namespace or home, source.name)
