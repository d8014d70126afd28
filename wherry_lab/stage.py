"""What a demo is played on: a lab, a console, and checks that decide the exit status."""

import importlib
import os
import pkgutil
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import quote

import yaml
from rich.console import Console

import wherry_lab.demos
from wherry_lab.api import Resource
from wherry_lab.base import LabError, Object, wait_for
from wherry_lab.kinds import IMPORT
from wherry_lab.lab import Lab
from wherry_lab.objects import holds
from wherry_lab.processes import python_env


def _has_ended(obj: Object) -> bool:
    return holds(obj, "Ready") and not obj["metadata"].get("finalizers")


class Stage:
    def __init__(self, lab: Lab, console: Console) -> None:
        self.lab, self.console = lab, console
        self._news: set[str] = set()

    def say(self, text: str) -> None:
        self.console.print(f"\n{text}", style="bold", markup=False)

    def show(self, text: str) -> None:
        for line in text.rstrip().splitlines():
            self.console.print(f"  {line}", markup=False)

    def show_run(self, obj: Object) -> None:
        self.say("The run in the Temporal UI:")
        workflow_id = quote(obj["status"]["workflowId"], safe="")
        self.show(f"{self.lab.ui}/namespaces/default/workflows/{workflow_id}")

    def kubectl(self, *args: str, stdin: str | None = None) -> None:
        self._show_command("kubectl", *args)
        self.show(self.lab.kubectl(*args, stdin=stdin))

    def wherry(self, *args: str) -> str:
        """Runs in the lab's folder. Returns the standard output, without showing it."""
        self._show_command("wherry", *args)
        done = subprocess.run(
            [sys.executable, "-m", "starter.cli", *args],
            cwd=self.lab.directory,
            env=os.environ | self.lab.env | python_env(),
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise LabError(done.stderr)
        self.show(done.stderr)
        return done.stdout

    def apply(self, *manifests: Object) -> None:
        text = yaml.safe_dump_all(manifests, sort_keys=False)
        self.show(text)
        self.kubectl("apply", "-f", "-", stdin=text)

    def follow(
        self,
        resource: Resource,
        name: str,
        news: Callable[[Object], Iterable[str]],
        until: Callable[[Object], object],
        seconds: float,
    ) -> Object:
        """Show each line of `news` of an object's status once, and return it when `until` holds."""

        def look() -> Object | None:
            obj: Object = self.lab.api.get(resource, "default", name)
            if "status" not in obj:
                return None
            for line in news(obj["status"]):
                if line not in self._news:
                    self._news.add(line)
                    self.show(line)
            return obj if until(obj) else None

        return wait_for(look, f"{resource.kind} {name} to get further", seconds)

    def follow_import(
        self, name: str, until: Callable[[Object], object] = _has_ended, seconds: float = 240
    ) -> Object:
        def news(status: Object) -> Iterable[str]:
            return [] if "%" in status.get("message", "%") else [status["message"]]

        def is_there(obj: Object) -> object:
            if holds(obj, "Stalled"):
                raise LabError(f"the import failed: {obj['status']['message']}")
            return until(obj)

        return self.follow(IMPORT, name, news, is_there, seconds)

    def check(self, holds: object, claim: str) -> None:
        if not holds:
            raise LabError(f"the demo's check failed: {claim}")
        self.console.print(f"  ok: {claim}", style="green", markup=False)

    def _show_command(self, *words: str) -> None:
        self.console.print(f"  $ {shlex.join(words)}", style="cyan", markup=False)


def manifest(resource: Resource, name: str, spec: Object, **metadata: object) -> Object:
    return resource.manifest({"metadata": {"name": name, **metadata}, "spec": spec})


def perform(story: str, *, keep: bool) -> None:
    # A module is named in the plural where its story's name is a Python keyword.
    modules = {found.name for found in pkgutil.iter_modules(wherry_lab.demos.__path__)}
    stories = {name.replace("imports", "import"): name for name in modules}
    if story not in stories:
        raise LabError(f"there is no demo {story!r}; choose from {', '.join(sorted(stories))}")
    module = importlib.import_module(f"wherry_lab.demos.{stories[story]}")
    console, started = Console(highlight=False, soft_wrap=True), time.monotonic()
    console.print("Starting Temporal, Kubernetes, the simulators, a worker and a starter...")

    def play(lab: Lab) -> None:
        console.print(f"Temporal UI: {lab.ui}")
        module.run(Stage(lab, console))
        console.print(f"\nDone in {time.monotonic() - started:.0f} s.")

    if not keep:
        with Lab.temporary(story) as lab:
            play(lab)
        console.print("The lab is gone. With --keep it stays, so that you can look around its UI.")
        return
    lab = Lab()
    if lab.is_up:
        lab = Lab(Path(tempfile.mkdtemp(prefix="wherry-lab-")))
    lab.up()
    try:
        play(lab)
    finally:
        console.print(f"The lab is still up, with its UI at {lab.ui}. To stop it:")
        console.print(f"  WHERRY_LAB_DIR={lab.directory} wherry lab down", markup=False)
