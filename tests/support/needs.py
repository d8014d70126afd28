"""Optional tools and data. Without them a test skips, but in CI it fails."""

import os
import shutil
import subprocess

import pytest
import yaml

from tests.support.files import ROOT
from wherry_lab.base import upstream_dir


def _missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin") or _missing(name)


def need_private_mounts():
    """The prefix with which a command may mount filesystems that only it sees, without root."""
    prefix = [need_program("unshare"), "--map-root-user", "--mount"]
    refused = subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode
    return _missing("user namespaces") if refused else prefix


def need_upstream(path):
    root = upstream_dir()
    return root / path if root else _missing("WHERRY_UPSTREAM_DIR")


def upstream_documents(path):
    return list(filter(None, yaml.safe_load_all(need_upstream(path).read_text())))


def need_root():
    return os.geteuid() == 0 or _missing("root")


def need_commit(commit):
    """A shallow clone or a source archive lacks it."""
    asked = [need_program("git"), "-C", ROOT, "cat-file", "-e", commit]
    absent = subprocess.run(asked, capture_output=True, check=False).returncode
    return _missing(f"commit {commit} in git's history") if absent else commit
