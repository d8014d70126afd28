"""How the stand-ins fetch a disk, and the faults that a test can put in their way."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from wherry_lab.connections import direct_session


class Downloads:
    def __init__(self, silence_seconds: float) -> None:
        self.silence_seconds = silence_seconds
        self._held: set[str] = set()
        self._changed = threading.Condition()
        self.flips: Counter[str] = Counter()
        """For each namespace, how many of its next downloads get one bit flipped."""

    def hold(self, namespace: str, held: bool) -> None:
        with self._changed:
            (self._held.add if held else self._held.discard)(namespace)
            self._changed.notify_all()

    def await_release(self, namespace: str) -> None:
        with self._changed:
            self._changed.wait_for(lambda: namespace not in self._held)

    def reset(self) -> None:
        self.flips.clear()
        for namespace in list(self._held):
            self.hold(namespace, False)

    def fetch(
        self,
        namespace: str,
        url: str,
        file: Path,
        algorithm: str,
        progress: Callable[[int], object],
    ) -> str:
        """One GET, with no resume, into a sparse file. Returns the digest in hex."""
        flip, digest, reported = self.flips[namespace] > 0, hashlib.new(algorithm), time.monotonic()
        self.flips[namespace] -= flip
        with (
            direct_session() as session,
            session.get(url, stream=True, timeout=self.silence_seconds) as answer,
            file.open("wb") as out,
        ):
            answer.raise_for_status()
            for received in answer.iter_content(1 << 20):
                chunk = bytes([received[0] ^ 1]) + received[1:] if flip else received
                flip = False
                digest.update(chunk)
                out.write(chunk) if chunk != bytes(len(chunk)) else out.seek(len(chunk), 1)
                if time.monotonic() - reported > 0.5 and "Content-Length" in answer.headers:
                    progress(min(99, 100 * out.tell() // int(answer.headers["Content-Length"])))
                    reported = time.monotonic()
            out.truncate()
        return digest.hexdigest()
