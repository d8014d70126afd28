"""No name that a release had may go, and no default may change."""

from pathlib import Path

from tests.releases.surface import surface
from wherry import contracts
from wherry.contracts.base import ActivityDef, Owned, WorkflowDef
from wherry.resources.models import Answer, Model
from wherry.util.discovery import members


def test_all_that_was_released_is_still_there():
    released = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    assert len(released) > 1000
    assert sorted(released - surface()) == []


def test_a_workflows_result_keeps_all_its_fields_and_no_result_passes_for_an_input():
    for one in members(contracts, lambda value: isinstance(value, WorkflowDef | ActivityDef)):
        if isinstance(one.result, type) and issubclass(one.result, Model):
            assert issubclass(one.result, Answer) or isinstance(one, ActivityDef), one.name
            # One that cannot be read would fail the run as BadInput.
            assert not issubclass(one.result, Owned), one.name
