"""The chart, and the real helm."""

import os
import subprocess

from tests.support.files import ROOT
from wherry_lab.programs import install

CHART = ROOT / "deploy/wherry"


def helm(*args, env=None):
    command = [install("kubernetes-helm 3.*") / "bin/helm", *args]
    env = os.environ | {"KUBECONFIG": os.devnull, "NO_PROXY": "127.0.0.1"} | (env or {})
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)
