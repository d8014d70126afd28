"""The transfer pod's program on local files, with no cluster around it."""

import itertools
import random
import subprocess
import sys
from contextlib import suppress

from tests.support.waiting import eventually
from wherry.net.dialer import Dialer
from wherry.transfer.client import PodClient, PodLost, ReconnectingClient
from wherry.transfer.keys import Keys


class LocalPod:
    def __init__(self, directory, *volumes):
        """Each volume is its mode, its size and its path."""
        self.keys, self.attempts = Keys.generate(), itertools.count(1)
        self.address = ".".join(
            ["127", *(str(random.SystemRandom().randint(1, 254)) for _ in "abc")]
        )
        (tls := directory / "tls").mkdir()
        for name, text in self.keys.pod_files().items():
            (tls / name).write_text(text)
        self._command = [sys.executable, "-m", "wherry.transfer", f"--bind={self.address}"]
        self._command += [f"--tls={tls}", *(":".join(map(str, volume)) for volume in volumes)]

    def __enter__(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)

        def listens():
            with suppress(PodLost):
                (client := self.client()).connect()
                client.close()
                return True

        eventually(listens, pause=0.02)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def client(self, context=None):
        return PodClient(Dialer(context or self.keys.worker_context(), True), self.address)

    def begun(self):
        (client := self.client()).begin(next(self.attempts))
        return client

    def reconnecting(self):
        return ReconnectingClient(self.begun(), self.begun)
