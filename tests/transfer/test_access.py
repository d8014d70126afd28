"""Who may change a volume: the newest attempt of the import's own worker, and nobody else."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import eventually
from wherry.disks.extents import Extent
from wherry.errors import Permanent, Transient
from wherry.transfer.client import PodLost, ReconnectingClient
from wherry.transfer.fence import Fence
from wherry.transfer.keys import Keys


def put(client, text):
    client.write(0, [Extent(0, len(text))], text)


def test_an_attempt_that_was_replaced_changes_nothing(pod, volume):
    old, new = pod.begun(), pod.begun()
    put(new, b"new")
    for late in (lambda: put(old, b"old"), lambda: old.zero(0, 0, 4096), lambda: old.begin(1)):
        with pytest.raises(Transient, match="attempt 2 has taken over from attempt 1"):
            late()
    assert volume.read_bytes()[:3] == b"new"


def test_a_restart_voids_every_attempt_even_if_its_number_is_used_again(pod, volume):
    (old := pod.client()).begin(7)
    pod.restart()
    (new := pod.client()).begin(7)
    put(new, b"new")
    for why in ("does not answer", "has restarted"):
        with pytest.raises(PodLost, match=why):
            put(old, b"old")
    assert volume.read_bytes()[:3] == b"new"


def test_an_attempt_begins_only_after_the_requests_of_the_last_have_ended():
    (fence := Fence()).begin(1)

    def is_fenced():
        try:
            with fence.admitted(fence.boot, 1):
                return False
        except Transient:
            return True

    with ThreadPoolExecutor(1) as pool:
        with fence.admitted(fence.boot, 1):
            beginning = pool.submit(fence.begin, 2)
            eventually(is_fenced)
            assert not beginning.done()
        beginning.result()


def without_a_certificate(keys):
    context = ssl.create_default_context(cadata=keys.pod.certificate)
    context.check_hostname, context.verify_flags = False, 0
    return context


STRANGERS = {
    "no certificate": without_a_certificate,
    "another import's worker": lambda keys: Keys(
        pod=keys.pod, worker=Keys.generate().worker
    ).worker_context(),
    "whoever reads the pod's Secret": lambda keys: Keys(
        pod=keys.pod, worker=keys.pod
    ).worker_context(),
    "a worker that expects another pod": lambda keys: Keys(
        pod=Keys.generate().pod, worker=keys.worker
    ).worker_context(),
}


@pytest.mark.parametrize("stranger", STRANGERS)
def test_a_stranger_cannot_even_fence_the_worker_out(pod, volume, stranger):
    worker = pod.begun()
    with pytest.raises(PodLost):
        pod.client(STRANGERS[stranger](pod.keys)).begin(99)
    put(worker, b"own")
    assert volume.read_bytes()[:3] == b"own"


def test_a_request_is_repeated_on_the_next_pod(pod, volume):
    client = pod.reconnecting()
    pod.restart()
    put(client, b"kept")
    assert volume.read_bytes()[:4] == b"kept"


def test_a_request_that_loses_one_pod_after_another_is_given_up(pod):
    def dying():
        (client := pod.begun()).close()
        return client

    with pytest.raises(PodLost):
        put(ReconnectingClient(dying(), dying), b"lost")
    assert next(pod.attempts) == 6


def test_the_next_pod_is_waited_for_only_once(pod):
    waits = []

    def never():
        waits.append(1)
        raise Permanent("TimedOut", "its node is dead")

    client = ReconnectingClient(pod.begun(), never)
    pod.process.kill()
    pod.process.wait()
    for _ in range(3):
        with pytest.raises(Permanent, match="node is dead"):
            put(client, b"lost")
    assert waits == [1]


def test_a_file_that_the_storage_has_lost_is_not_made_anew(pod, volume):
    put(pod.begun(), b"data")
    volume.unlink()
    pod.restart()
    with pytest.raises(Permanent, match=r"has lost disk\.img"):
        pod.client().begin(2, used=[0])
