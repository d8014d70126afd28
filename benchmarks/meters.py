"""What processes use, and calls as the servers count them, the stand-ins' own among them."""

import asyncio
import os
import re
import threading
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from wherry_lab import accounts
from wherry_lab.base import LOOPBACK, free_port, wait_for
from wherry_lab.connections import direct_session, is_listening
from wherry_lab.lab import Lab


def peak_memory(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def metered(lab: Lab) -> int:
    """Restart Temporal with its metrics on, and return their port."""
    temporal, port = lab.process("temporal"), free_port()
    temporal.define([*temporal.recipe[0], f"--metrics-port={port}"], temporal.recipe[1])
    lab.kill("temporal")
    return port


def temporal_calls(port: int) -> Counter[str]:
    with direct_session() as session:
        text = session.get(f"http://{LOOPBACK}:{port}/metrics", timeout=30).text
    return _calls(text, "service_requests", "operation", 'service_name="frontend"')


def api_server_calls(lab: Lab) -> Counter[str]:
    return _calls(lab.api.call("GET", "/metrics"), "apiserver_request_total", "resource")


def _calls(text: str, metric: str, label: str, having: str = "") -> Counter[str]:
    calls: Counter[str] = Counter()
    for labels, count in re.findall(rf"^{metric}\{{(.*)\}} (\S+)$", text, re.MULTILINE):
        if having in labels and (found := re.search(rf'\b{label}="([^"]*)"', labels)):
            calls[found[1]] += int(float(count))
    return calls


class ApiBytes:
    """A relay that counts all bytes between the API server and the worker and starter."""

    def __init__(self, lab: Lab) -> None:
        self.count, self._upstream, port = 0, lab.config["ports"]["apiserver"], free_port()
        threading.Thread(target=asyncio.run, args=[self._serve(port)], daemon=True).start()
        wait_for(lambda: is_listening(port), "the relay")
        for role in ("worker", "starter"):
            path = accounts.kubeconfig(lab.directory, f"wherry-{role}")
            path.write_text(path.read_text().replace(f":{self._upstream}", f":{port}"))
            lab.kill(role)

    async def _serve(self, port: int) -> None:
        await (await asyncio.start_server(self._relay, LOOPBACK, port)).serve_forever()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            answers, requests = await asyncio.open_connection(LOOPBACK, self._upstream)
            await asyncio.gather(self._pump(reader, requests), self._pump(answers, writer))

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 16):
                self.count += len(data)
                writer.write(data)
                await writer.drain()
