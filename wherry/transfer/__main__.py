"""`python -m wherry.transfer`: what a transfer pod runs."""

import argparse
import logging
import signal
import ssl
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from wherry.transfer.protocol import PORT
from wherry.transfer.server import TransferServer
from wherry.transfer.volume import Volume


def _opener(text: str) -> Callable[..., Volume]:
    mode, size, path = text.split(":", 2)
    return partial(Volume, Path(path), int(size), is_block=mode == "Block")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m wherry.transfer")
    parser.add_argument("--bind", required=True)
    parser.add_argument("--tls", type=Path, required=True, help="has tls.crt, tls.key and ca.crt")
    parser.add_argument("volumes", nargs="+", type=_opener, metavar="MODE:SIZE:PATH")
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    # Process 1 ignores a signal that has no handler, and the VM waits for this pod to go.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.minimum_version, tls.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    tls.load_cert_chain(given.tls / "tls.crt", given.tls / "tls.key")
    tls.load_verify_locations(given.tls / "ca.crt")
    TransferServer((given.bind, PORT), tls, given.volumes).serve_forever()


if __name__ == "__main__":
    main()
