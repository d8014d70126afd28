"""Reaching the lab's servers."""

import socket

import requests

from wherry_lab.base import LOOPBACK


def direct_session() -> requests.Session:
    """One that ignores the environment's proxies and certificate authorities."""
    session = requests.Session()
    session.trust_env = False
    return session


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
