"""One object must not stop the watcher of its kind."""

import asyncio
from dataclasses import replace

from starter.watcher.triggers.imports import IMPORTS
from starter.watcher.watcher import Watcher
from tests.support.waiting import soon
from wherry.resources.external import CONFIG_MAP
from wherry.settings import Settings


async def test_an_object_that_a_route_cannot_read_is_tried_again_beside_the_others(
    kube, temporal, namespace
):
    looks = []

    def needs_run(obj):
        if obj["metadata"]["namespace"] != namespace:
            return False
        looks.append(obj["metadata"]["name"])
        return obj["data"]["unsettled"] == "yes"

    trigger = replace(
        IMPORTS, kind=CONFIG_MAP, needs_run=needs_run, version=lambda obj: obj["data"]
    )
    await kube.create(CONFIG_MAP, {"metadata": {"namespace": namespace, "name": "bad"}})
    watching = asyncio.create_task(Watcher(trigger, kube, temporal, Settings()).run())
    try:
        await soon(lambda: looks.count("bad") > 1 or watching.done())
        good = {"metadata": {"namespace": namespace, "name": "good"}, "data": {"unsettled": "no"}}
        await kube.create(CONFIG_MAP, good)
        await soon(lambda: "good" in looks or watching.done())
        assert not watching.done()
    finally:
        watching.cancel()
