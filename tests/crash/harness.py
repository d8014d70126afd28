"""Plays scenarios side by side on a lab whose worker can be made to fail at any step."""

import json
import secrets
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.crash import scenarios
from tests.support.runs import reconfigured
from wherry.util.discovery import members
from wherry_lab.kinds import NAMESPACE
from wherry_lab.lab import Lab
from wherry_lab.parts.witness import WITNESSED

_ALL = {
    found.__name__: found
    for found in members(scenarios, lambda value: hasattr(value, "is_scenario"))
}
SCENARIOS = [name for name, found in _ALL.items() if not found.on_request]


@dataclass
class Stage:
    """One playing of one scenario. Whatever it creates has `tag` in its name or namespace."""

    lab: Lab
    directory: Path
    scenario: str
    rule: dict
    tag: str = field(default_factory=lambda: f"c{secrets.token_hex(4)}")
    error: Exception | None = None

    @property
    def may_be_cancelled(self):
        return self.rule["kind"] == "cancel"

    def play(self):
        (self.directory / f"{self.tag}.json").write_text(json.dumps(self.rule))
        self.lab.api.create(NAMESPACE, {"metadata": {"name": self.tag, "labels": {WITNESSED: ""}}})
        try:
            _ALL[self.scenario](self)
        except Exception as error:
            error.add_note(f"in scenario {self.scenario}, tagged {self.tag}, under {self.rule}")
            self.error = error
        print(self.scenario, self.tag, self.rule, repr(self.error or "ok")[:600], flush=True)
        return self

    def steps(self, what="reached"):
        log = self.directory / f"{self.tag}.log"
        lines = (
            [line.partition(" ") for line in log.read_text().splitlines()] if log.exists() else []
        )
        return [step for step, _, happened in lines if happened.startswith(what)]


@contextmanager
def faulty_worker(lab, directory):
    command = [sys.executable, "-m", "tests.crash.faulty_worker", directory]
    with reconfigured(lab, "worker", command):
        yield


def play_all(stages, at_once=10):
    with ThreadPoolExecutor(at_once) as pool:
        played = list(pool.map(Stage.play, stages))
    if errors := [stage.error for stage in played if stage.error]:
        raise ExceptionGroup(f"{len(errors)} of {len(played)} broke the promise", errors)
    return played
