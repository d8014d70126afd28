"""What a demo is played on: a lab, a console, and checks that decide the exit status."""

import importlib
import pkgutil
import shlex
import tempfile
import time
from pathlib import Path

import yaml
from rich.console import Console

import wherry_lab.demos
from wherry_lab.base import LabError, Object
from wherry_lab.lab import Lab


class Stage:
    def __init__(self, lab: Lab, console: Console) -> None:
        self.lab, self.console = lab, console

    def say(self, text: str) -> None:
        self.console.print(f"\n{text}", style="bold", markup=False)

    def show(self, text: str) -> None:
        for line in text.rstrip().splitlines():
            self.console.print(f"  {line}", markup=False)

    def command(self, *words: str) -> None:
        self.console.print(f"  $ {shlex.join(words)}", style="cyan", markup=False)

    def kubectl(self, *args: str, stdin: str | None = None) -> None:
        self.command("kubectl", *args)
        self.show(self.lab.kubectl(*args, stdin=stdin))

    def apply(self, *manifests: Object) -> None:
        text = yaml.safe_dump_all(manifests, sort_keys=False)
        self.show(text)
        self.kubectl("apply", "-f", "-", stdin=text)

    def check(self, holds: object, claim: str) -> None:
        if not holds:
            raise LabError(f"the demo's check failed: {claim}")
        self.console.print(f"  ok: {claim}", style="green", markup=False)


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
