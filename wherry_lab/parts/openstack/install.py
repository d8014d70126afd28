"""OpenStack's virtual environment and its empty databases, made once in the user's cache."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from wherry_lab.base import LabError, cache_dir
from wherry_lab.parts.openstack import config
from wherry_lab.processes import last_words
from wherry_lab.programs import made_once

INSIDE = Path(__file__).with_name("inside")
FIRST_PASSWORD = "replaced-at-start"

_PINS = Path(__file__).with_name("pins.txt")
_DATABASES = ("keystone", "placement", "glance", "neutron", "cinder", "nova", "nova_api", "cell0")
# Neutron's migrations do not run on SQLite.
_NEUTRON_TABLES = f"""
import sqlalchemy
from neutron.db.migration.models import head
head.get_metadata().create_all(sqlalchemy.create_engine({config.database("neutron")!r}))
"""


def virtual_environment() -> Path:
    def make(venv: Path) -> None:
        _run([sys.executable, "-m", "venv", "--clear", venv], venv, os.environ)
        # Bytecode is written as modules are used, and most of them never are.
        pip = ["-m", "pip", "install", "--no-deps", "--no-compile", "--disable-pip-version-check"]
        _run([venv / "bin/python", *pip, "-r", _PINS], venv, os.environ)

    digest = hashlib.sha256(_PINS.read_bytes() + sys.version.encode()).hexdigest()
    return made_once(cache_dir() / f"openstack-{digest[:10]}", make)


def guarded_environment(folder: Path, ports: Iterable[int] = ()) -> dict[str, str]:
    """For every process that loads OpenStack: it can reach these ports on loopback, and no more."""
    return config.environment(folder) | {
        "PATH": os.environ.get("PATH", os.defpath),
        "PYTHONPATH": os.pathsep.join([str(INSIDE), str(folder / "plugins")]),
        "PYTHONWARNINGS": "ignore",
        "LAB_PORTS": " ".join(map(str, ports)),
    }


def copy_databases(venv: Path, folder: Path) -> None:
    made = made_once(venv / "databases-1", lambda empty: _make_databases(venv, empty))
    for file in made.glob("*.db*"):
        shutil.copy(file, folder)


def _make_databases(venv: Path, folder: Path) -> None:
    shutil.rmtree(folder)
    config.write(folder, venv, config.admin_login(0, FIRST_PASSWORD))
    for name in _DATABASES:
        with closing(sqlite3.connect(folder / f"{name}.db")) as connection:
            connection.execute("PRAGMA journal_mode=WAL")

    def manage(name: str, *lines: str) -> list[list[object]]:
        program = [venv / "bin/python", venv / f"bin/{name}-manage"]
        return [[*program, "--config-file", config.file_of(name), *line.split()] for line in lines]

    def run_all(commands: list[list[object]]) -> None:
        for command in commands:
            _run(command, folder, guarded_environment(folder))

    cell0 = f"cell_v2 map_cell0 --database_connection {config.database('cell0')}"
    jobs = [
        manage("nova", "api_db sync", cell0, "cell_v2 create_cell --name lab", "db sync"),
        manage("keystone", "db_sync", f"bootstrap --bootstrap-password {FIRST_PASSWORD}"),
        manage("cinder", "db sync"),
        manage("glance", "db sync"),
        [[venv / "bin/python", "-c", _NEUTRON_TABLES]],
    ]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_all, jobs))


def _run(command: list[object], folder: Path, env: Mapping[str, str]) -> None:
    log = folder / "setup.log"
    with log.open("ab") as output:
        words = [str(word) for word in command]
        done = subprocess.run(words, cwd=folder, env=env, stdout=output, stderr=output, check=False)
    if done.returncode:
        raise LabError(f"cannot set up OpenStack: {last_words(log)}")
