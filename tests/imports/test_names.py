"""What is offered for a name that does not exist."""

import pytest

from wherry.util.names import did_you_mean

NAMES = ["My VM", "my-vm", "harvester-longhorn", "local-path", "vlan1", "vlan10", "db"]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("my vm", "My VM"),
        ("longhorn", "harvester-longhorn"),
        ("vlan100", "vlan10"),
        ("lcoal-path", "local-path"),
        ("DB", "db"),
        ("app-7431x", "app-7431"),
    ],
)
def test_the_nearest_name_is_offered(given, meant):
    crowd = [f"app-{number}" for number in range(10_000)]
    assert did_you_mean(given, crowd + NAMES) == f"did you mean {meant!r}?"


@pytest.mark.parametrize("given", ["ceph", "", "a", "db"])
def test_nothing_is_offered_unless_another_name_is_near(given):
    assert did_you_mean(given, NAMES) == ""
