"""TLS, mutual TLS and API keys, with the lab's Temporal behind a TLS front on loopback."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest

from starter.cli.doctor import services
from wherry.errors import WherryError
from wherry.settings import Settings
from wherry.temporal.connection import connect_to_temporal
from wherry_lab.base import LOOPBACK
from wherry_lab.pki import Identity


@pytest.fixture
def front(lab, tmp_path, monkeypatch):
    ca = Identity.at(tmp_path, "ca").issue(None)
    context = Identity.at(tmp_path, "server").issue(ca).server_context()
    Identity.at(tmp_path, "client").issue(ca)
    context.set_alpn_protocols(["h2"])
    context.load_verify_locations(ca.cert)

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        back = await asyncio.open_connection(LOOPBACK, lab.config["ports"]["temporal"])
        await asyncio.gather(pipe(reader, back[1]), pipe(back[0], writer))

    @asynccontextmanager
    async def serving(*, mutual=False, **variables):
        context.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE
        server = await asyncio.start_server(relay, LOOPBACK, 0, ssl=context)
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}")
        for name, value in variables.items():
            is_file = name.endswith("PATH")
            monkeypatch.setenv(f"TEMPORAL_{name}", str(tmp_path / value) if is_file else value)
        try:
            yield
        finally:
            server.close()

    return serving


TRUST = {"TLS_SERVER_CA_CERT_PATH": "ca.crt"}
CLIENT = {"TLS_CLIENT_CERT_PATH": "client.crt", "TLS_CLIENT_KEY_PATH": "client.key"}


@pytest.mark.parametrize(
    "how",
    [
        TRUST,
        TRUST | {"TLS_SERVER_NAME": "localhost"},
        TRUST | CLIENT | {"mutual": True},
        TRUST | {"API_KEY": "sesame"},
    ],
)
async def test_a_call_gets_through(front, how):
    async with front(**how):
        client = await connect_to_temporal()
        assert (await client.count_workflows("WorkflowId = 'none'")).count == 0
        assert client.api_key == how.get("API_KEY")


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({}, "TEMPORAL_TLS"),
        ({"TLS": "true"}, "certificate is not trusted"),
        ({"API_KEY": "sesame"}, "certificate is not trusted"),
        (TRUST | {"TLS_SERVER_NAME": "other.example"}, "certificate is not trusted"),
        (TRUST | {"mutual": True}, "TEMPORAL_TLS_CLIENT"),
        ({"TLS_SERVER_CA_CERT_PATH": "absent.crt"}, "cannot read .*absent.crt"),
        (TRUST | {"TLS_CLIENT_CERT_PATH": "client.crt"}, "Temporal's settings"),
    ],
)
async def test_a_mistake_is_named(front, how, words):
    async with front(**how):
        with pytest.raises(WherryError, match=words) as refused:
            await connect_to_temporal()
    assert "sesame" not in refused.value.message


@pytest.mark.parametrize(
    ("how", "state"),
    [
        (TRUST | CLIENT | {"mutual": True}, "ok"),
        (TRUST | CLIENT, "warning"),
        (TRUST | {"API_KEY": "sesame"}, "warning"),
    ],
)
async def test_the_doctor_warns_unless_the_server_demands_the_credentials(front, how, state):
    async with front(**how):
        assert (await services.access(await connect_to_temporal(), Settings())).state == state
