"""Going on in the middle of a disk's file, in another process, without giving up its digest."""

import _hashlib
import base64
import ctypes
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from wherry.util.units import MIB

# hashlib cannot save its state. These functions of the OpenSSL beneath it keep theirs in a plain
# struct, of this size.
_STATE_SIZES = {"md5": 92, "sha1": 96, "sha256": 112, "sha512": 216}
_DIGEST_SIZES = {"md5": 16, "sha1": 20, "sha256": 32, "sha512": 64}
_OPENSSL = ctypes.CDLL(getattr(_hashlib, "__file__", None))
# No decoder reads further ahead of the place at which it could go on.
_READ_AHEAD = 4 * MIB


@dataclass(frozen=True)
class Checkpoint:
    position: int
    """In the file. All that comes before it is in the volume."""
    watermark: int
    """In the guest's disk. All that was written lies before it."""
    digest_state: str
    decoder_state: tuple[int, ...] = ()


class SeekableFile:
    """A `Read` of a file that can be read from any offset. Like `Digesting`, it keeps a digest."""

    def __init__(self, read_from: Callable[[int], Callable[[int], bytes]], algorithm: str) -> None:
        self._read_from, self._read, self._algorithm = read_from, read_from(0), algorithm
        self._state = ctypes.create_string_buffer(_STATE_SIZES[algorithm])
        self._unhashed: deque[bytes] = deque()
        self._hashed = self.count = 0
        self._openssl("Init", self._state)

    @staticmethod
    def supports(algorithm: str) -> bool:
        return algorithm in _STATE_SIZES and hasattr(_OPENSSL, f"{algorithm.upper()}_Init")

    def __call__(self, size: int) -> bytes:
        if data := self._read(size):
            self._unhashed.append(data)
            self.count += len(data)
        while self._unhashed and self.count - self._hashed - len(self._unhashed[0]) > _READ_AHEAD:
            self._hash_up_to(self._hashed + len(self._unhashed[0]))
        return data

    def digest_state_at(self, position: int) -> str | None:
        """None if the digest is already past that."""
        if position < self._hashed:
            return None
        self._hash_up_to(position)
        return f"{self._algorithm}:{base64.b64encode(self._state.raw).decode()}"

    def seek(self, position: int, digest_state: str) -> bool:
        """Whether the state is one that it can go on from."""
        algorithm, _, state = digest_state.partition(":")
        if algorithm != self._algorithm:
            return False
        self._state.raw = base64.b64decode(state)
        self._read, self._hashed, self.count = self._read_from(position), position, position
        self._unhashed.clear()
        return True

    def hexdigest(self) -> str:
        self._hash_up_to(self.count)
        digest = ctypes.create_string_buffer(_DIGEST_SIZES[self._algorithm])
        self._openssl("Final", digest, ctypes.create_string_buffer(self._state.raw))
        return digest.raw.hex()

    def _hash_up_to(self, position: int) -> None:
        while (wanted := position - self._hashed) > 0:
            block = self._unhashed.popleft()
            if len(block) > wanted:
                self._unhashed.appendleft(block[wanted:])
            length = min(wanted, len(block))
            self._openssl("Update", self._state, block, ctypes.c_size_t(length))
            self._hashed += length

    def _openssl(self, step: str, *arguments: object) -> None:
        getattr(_OPENSSL, f"{self._algorithm.upper()}_{step}")(*arguments)
