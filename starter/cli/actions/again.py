"""A finished object never runs again, so a new one takes its name."""

import asyncio
from contextlib import suppress

from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.kube.specs import merge
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, annotations, labels
from wherry.resources.registry import kind_of


async def replace_with_new(kube: Kube, obj: Object) -> Object:
    ref, spec = ObjectRef.of(obj), obj["spec"]
    kind = kind_of(ref)
    # An approval was for the attempt that has ended.
    forget: Object = dict.fromkeys(("cancelled", "rollback", "rehearsal"))
    forget["gate"] = {"approved": None} if "gate" in spec else None
    metadata: Object = {"name": ref.name, "namespace": ref.namespace}
    metadata |= {"labels": labels(obj), "annotations": annotations(obj)}
    again = {"metadata": metadata, "spec": merge(merge({}, spec), forget)}
    # A refusal must come while the old object still exists.
    with suppress(Conflict):
        await kube.create(kind, again, dry_run=True)
    await kube.delete(kind, obj)
    while await kube.resolve(ref):
        await asyncio.sleep(0.2)
    return await kube.create(kind, again)
