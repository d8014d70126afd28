"""Prints each name that a user's program or stored data may depend on, one to a line.

Defaults are among them: a field at its default is not written, so changing one changes old data.
After a release: `python -m tests.releases.surface > tests/releases/surface.txt`.
"""

import inspect
import json
import re
from pathlib import Path

import typer
import yaml
from pydantic import BaseModel

import starter.cli
import wherry
from starter.cli.app import app
from wherry import client, contracts
from wherry.contracts.base import ActivityDef, WorkflowDef
from wherry.imports.journal import JournalRecord
from wherry.imports.spool import CompletedCopy, Reservation
from wherry.kube.locks import LockOwner
from wherry.plans.roster import Roster
from wherry.resources.registry import all_kinds
from wherry.settings import EnvSettings
from wherry.util.discovery import members, modules
from wherry_lab import parts
from wherry_lab.part import Part
from worker.main import all_workflows

ROOT = Path(wherry.__file__).parents[1]
_STORED = {
    "journal": JournalRecord,
    "lock": LockOwner,
    "roster": Roster,
    "reservation": Reservation,
    "sealed": CompletedCopy,
}


def fields(prefix, model):
    """Each field by its path on the wire, with its default and its choices."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return
    schema = model.model_json_schema()

    def walk(path, node, seen):
        if (ref := node.get("$ref", "").rpartition("/")[2]) and ref not in seen:
            yield from walk(path, schema["$defs"][ref], seen | {ref})
        for choice in node.get("enum", []):
            yield f"{path} may be {choice}"
        for child in [*node.get("anyOf", []), *filter(None, [node.get("items")])]:
            yield from walk(path, child, seen)
        for name, child in node.get("properties", {}).items():
            default = child.get("default", {})
            # An object's default is that of its fields, which have lines of their own.
            given = "" if isinstance(default, dict) else f" = {json.dumps(default)}"
            yield f"{path}.{name}{given}"
            yield from walk(f"{path}.{name}", child, seen)

    yield from walk(prefix, schema, frozenset())


def python_client():
    for name in client.__all__:
        public = getattr(client, name)
        yield f"client {name}"
        yield from (f"client {name}.{field}" for field in getattr(public, "model_fields", {}))
        for method, member in vars(public).items():
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function) and (method == "__init__" or method[0] != "_"):
                for place, one in enumerate(inspect.signature(function).parameters.values()):
                    where = "keyword" if one.kind is one.KEYWORD_ONLY else place
                    yield f"client {name}.{method}({one.name}: {where})"


def temporal_names():
    for workflow in members(contracts, lambda value: isinstance(value, WorkflowDef)):
        yield f"workflow {workflow.name}"
        yield from fields(f"workflow {workflow.name} input", workflow.input)
        yield from fields(f"workflow {workflow.name} result", workflow.result)
    for one in all_workflows():
        defined = getattr(one, "__temporal_workflow_definition")
        yield from (f"workflow {defined.name} signal {name}" for name in defined.signals)
        yield from (f"workflow {defined.name} query {name}" for name in defined.queries)
    for step in members(contracts, lambda value: isinstance(value, ActivityDef)):
        yield f"step {step.name}{' (quick)' * step.local_first}"
        for side, model in (("input", step.input), ("result", step.result)):
            # What a plan, spec or machine holds is listed under its workflow or the journal.
            inner = r"\.(owner|plan|spec|machine)\."
            lines = fields(f"step {step.name} {side}", model)
            yield from (line for line in lines if not re.search(inner, line))


def stored_data():
    for kind in (kind for kind in all_kinds() if kind.schema):
        yield from fields(f"resource {kind.resource} spec", kind.schema.spec)
        yield from fields(f"resource {kind.resource} status", kind.schema.status)
    for name, model in _STORED.items():
        yield from fields(f"stored {name}", model)


def commands(path, command):
    yield f"command {path}"
    for parameter in command.params:
        flags = [*parameter.opts, *parameter.secondary_opts]
        yield from (f"command {path} {flag}" for flag in flags)
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", child)


def chart_values(path, values):
    for name, value in values.items() if isinstance(values, dict) else ():
        yield f"chart {path}{name}"
        yield from chart_values(f"{path}{name}.", value)


def operation():
    for package in (starter.cli, wherry, parts):
        list(modules(package))
    yield from commands("wherry", typer.main.get_command(app))
    for settings in EnvSettings.__subclasses__():
        prefix = settings.model_config["env_prefix"]
        yield from (f"setting {prefix}{name.upper()}" for name in settings.model_fields)
    yield from chart_values("", yaml.safe_load((ROOT / "deploy/wherry/values.yaml").read_text()))
    for package in ("wherry", "worker", "activities"):
        source = "".join(path.read_text() for path in (ROOT / package).rglob("*.py"))
        yield from (f"route {path}" for path in re.findall(r'get\("(/[^"]+)", \w', source))
        if package != "wherry":
            yield from (f"metric {name}" for name in re.findall(r'"(wherry_\w+)"', source))
    for part in Part.known:
        controls = (name for name in dir(part) if hasattr(getattr(part, name), "is_control"))
        yield from (f"lab {part.name}.{name}" for name in controls)


def surface():
    return {*python_client(), *temporal_names(), *stored_data(), *operation()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
