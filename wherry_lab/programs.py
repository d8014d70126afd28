"""Finds the lab's servers on PATH, or installs them from conda-forge into the user's cache."""

import asyncio
import fcntl
import hashlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from wherry_lab.base import LabError, cache_dir

_SERVERS = (
    "temporalio-cli 1.7.*",
    "kubernetes-server 1.34.*",
    "kubernetes-client 1.34.*",
    "etcd 3.4.*",
)
_PROGRAMS = (
    "temporal",
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
)


def servers() -> dict[str, str]:
    """All from PATH or all from the cache, so that their versions fit together."""
    on_path = {name: path for name in _PROGRAMS if (path := shutil.which(name))}
    if len(on_path) == len(_PROGRAMS):
        return on_path
    prefix = install(*_SERVERS)
    return {name: str(prefix / "bin" / name) for name in _PROGRAMS}


def install(*packages: str) -> Path:
    """The prefix of an environment with these conda-forge packages."""

    def make(prefix: Path) -> None:
        print(f"Installing {', '.join(packages)} into {prefix}", file=sys.stderr)
        asyncio.run(_install(packages, prefix))

    digest = hashlib.sha256(repr(packages).encode()).hexdigest()
    return made_once(cache_dir() / f"env-{digest[:10]}", make)


def made_once(folder: Path, make: Callable[[Path], None]) -> Path:
    """Have `make` fill the folder, unless this or another process has done so to the end."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            make(folder)
            (folder / ".complete").touch()
    return folder


async def _install(packages: tuple[str, ...], prefix: Path) -> None:
    import rattler

    try:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # Rattler's errors share no base class.
        raise LabError(f"cannot install {', '.join(packages)} from conda-forge: {error}") from None
