"""List-and-watch: against the real API server, and a scripted one for what that will not do."""

import asyncio
import json
import shutil
import threading
from contextlib import aclosing, asynccontextmanager

import pytest

from wherry.errors import Permanent, Transient
from wherry.kube import client as kube_client
from wherry.kube.client import REQUESTS_AT_ONCE
from wherry.kube.errors import NotServed
from wherry.kube.wakeups import Wakeups, WatchTarget
from wherry.kube.watch import Changed, Listed, Selection, list_and_watch
from wherry.resources.external import CONFIG_MAP
from wherry.resources.kind import Kind
from wherry_lab import kinds
from wherry_lab.api import Resource
from wherry_lab.crds import ForeignCrd, install_crds
from wherry_lab.lab import Lab
from wherry_lab.recipes import write_kubeconfig
from wherry_lab.web import HangUp, Reply, Server


def listing(version, *names, more=None):
    items = [{"metadata": {"name": name}} for name in names]
    return Reply.json({"metadata": {"resourceVersion": version, "continue": more}, "items": items})


def event(type_, version, **fields):
    obj = {"metadata": {"name": "a", "resourceVersion": version}, **fields}
    return json.dumps({"type": type_, "object": obj}).encode() + b"\n"


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    @asynccontextmanager
    async def serve(*replies):
        script, asked = iter(replies), []

        def handle(request):
            asked.append(request.query)
            return next(script)

        with Server(handle) as server:
            (tmp_path / "ca").touch()
            config = write_kubeconfig(tmp_path / "config", server.url, tmp_path / "ca", "token")
            monkeypatch.setenv("KUBECONFIG", str(config))
            async with (
                kube_client.connect() as kube,
                aclosing(list_and_watch(kube, Selection(CONFIG_MAP), watch_seconds=1)) as events,
            ):
                yield kube, events, asked

    return serve


async def test_pages_are_joined_and_a_bookmark_moves_the_version(scripted):
    large = event("MODIFIED", "10", data="x" * 500_000)
    replies = [
        listing("1", "a", more="next"),
        listing("1", "b"),
        Reply(body=[event("BOOKMARK", "9")]),
    ]
    async with scripted(*replies, Reply(body=[large[:100], large[100:]])) as (_, events, asked):
        assert [obj["metadata"]["name"] for obj in (await anext(events)).objects] == ["a", "b"]
        assert len((await anext(events)).obj["data"]) == 500_000
    assert [query.get("resourceVersion") for query in asked] == [None, None, "1", "9"]


@pytest.mark.parametrize("gone", [Reply(410), Reply(body=[event("ERROR", "", code=410)])])
async def test_an_expired_version_leads_to_a_new_listing(scripted, gone):
    async with scripted(listing("1", "a"), gone, listing("7")) as (_, events, _):
        await anext(events)
        assert await anext(events) == Listed([])


async def test_a_silent_or_broken_connection_is_replaced_and_misses_nothing(scripted):
    over = threading.Event()

    def silent():
        yield event("ADDED", "2")
        over.wait()

    def broken():
        yield event("MODIFIED", "3")[:20]
        raise HangUp

    replies = [
        Reply(body=silent()),
        listing("2", "a"),
        Reply(body=broken()),
        Reply(503),
        listing("3", "a"),
        Reply(429, headers={"Retry-After": "0"}),
        Reply(body=[event("DELETED", "4")]),
    ]
    async with scripted(listing("1"), *replies) as (_, events, asked):
        seen = [await anext(events) for _ in range(5)]
        over.set()
    assert [type(one) for one in seen] == [Listed, Changed, Listed, Listed, Changed]
    assert [query["resourceVersion"] for query in asked if "watch" in query] == ["1", "2", "3", "3"]


@pytest.mark.slow
async def test_a_watch_finds_its_way_back_after_a_restore_of_etcd(tmp_path, monkeypatch):
    def put(name):
        lab.api.create(kinds.CONFIG_MAP, {"metadata": {"namespace": "default", "name": name}})

    def replace_etcds_data(source, target):
        for name in ("apiserver", "etcd"):
            lab.process(name).kill()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        lab.process("etcd").start()
        lab.start("apiserver")

    with Lab.temporary("vino") as lab:
        monkeypatch.setenv("KUBECONFIG", lab.env["KUBECONFIG"])
        replace_etcds_data(lab.directory / "etcd", tmp_path / "snapshot")
        # More writes than the restored cluster will make by itself for a long time.
        for number in range(1000):
            put(f"lost-{number}")
        async with kube_client.connect() as kube:
            events = list_and_watch(kube, Selection(CONFIG_MAP, "default"))
            async with aclosing(events):
                await anext(events)
                news = asyncio.ensure_future(anext(events))
                await asyncio.to_thread(
                    replace_etcds_data, tmp_path / "snapshot", lab.directory / "etcd"
                )
                put("new")
                assert "lost-" not in str((await news).objects)


async def test_a_busy_server_is_waited_for_as_long_as_it_asks(scripted, monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    replies = [Reply(code, headers={"Retry-After": "8"}) for code in (429, 503)]
    async with scripted(*replies, Reply.json({"kind": "it"})) as (kube, _, _):
        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "sleep", sleep)
            assert await kube.get(CONFIG_MAP, "default", "a") == {"kind": "it"}
    assert len(pauses) == 2 and all(8 <= pause <= 12 for pause in pauses)


async def test_requests_in_flight_are_bounded(scripted):
    full, answered = threading.Barrier(REQUESTS_AT_ONCE), []

    def body():
        if full.wait() == 0:
            answered.append(len(asked))
        full.wait()
        yield b"{}"

    async with scripted(*(Reply(body=body()) for _ in range(2 * REQUESTS_AT_ONCE))) as (
        kube,
        _,
        asked,
    ):
        await asyncio.gather(*(kube.get(CONFIG_MAP, "a", "b") for _ in range(2 * REQUESTS_AT_ONCE)))
    assert answered == [REQUESTS_AT_ONCE, 2 * REQUESTS_AT_ONCE]


@pytest.mark.parametrize(
    "reply", [Reply(404, b"404 page not found"), Reply(401), Reply(403), Reply(503)]
)
async def test_an_outage_is_never_read_as_gone(scripted, reply):
    async with scripted(reply) as (kube, _, _):
        with pytest.raises(Transient):
            await kube.get(CONFIG_MAP, "default", "a")


async def test_a_name_is_never_read_as_a_path(kube):
    with pytest.raises(Permanent, match="not a valid"):
        await kube.get(CONFIG_MAP, "default", "../secrets/lab-vsphere")


async def test_a_crd_that_comes_late_is_picked_up(lab, kube, namespace):
    names = (f"{namespace}.example.com/v1", "Widget", "widgets")
    with pytest.raises(NotServed):
        await kube.list(Kind(*names))
    async with aclosing(list_and_watch(kube, Selection(Kind(*names)))) as events:
        first = asyncio.ensure_future(anext(events))
        await asyncio.to_thread(install_crds, lab.api, [ForeignCrd(Resource(*names)).manifest()])
        assert await first == Listed([])
        made = await kube.create(Kind(*names), {"metadata": {"namespace": namespace, "name": "w"}})
        assert await anext(events) == Changed(made, deleted=False)


async def test_a_change_wakes_only_those_who_wait_for_that_object(kube, namespace):
    wakeups = Wakeups(kube)
    with (
        wakeups.subscribe([WatchTarget(CONFIG_MAP, namespace, "a")]) as ours,
        wakeups.subscribe([WatchTarget(CONFIG_MAP, namespace, "b")]) as theirs,
    ):
        for woken in (ours, theirs):
            await woken.wait()
            woken.clear()
        await kube.create(CONFIG_MAP, {"metadata": {"namespace": namespace, "name": "a"}})
        await ours.wait()
        assert not theirs.is_set()
