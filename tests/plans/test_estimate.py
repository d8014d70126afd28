"""The estimate of a plan, which is pure. The expected figures are worked out by arithmetic."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.members import SATURDAY, moved, stamp
from wherry.plans.check.estimate import Workload, estimate
from wherry.plans.check.rates import rates_of
from wherry.plans.check.schedule import Task, schedule
from wherry.resources.imports import ImportOptions
from wherry.resources.plans import PlanSpec
from wherry.resources.sources import SourceSpec

GB = 10**9
# 10 MB/s, so 100 s for a GB; 17 s to stop and start, and so 20 s with the step to the next VM.
RATES = rates_of([moved(size=GB, copy=100, fixed=17)])


def vm(gigabytes, wave="w", options=None, **more):
    options = ImportOptions.model_validate(options or {})
    return Workload(wave, f"vm-{gigabytes}", gigabytes * GB, options, **more)


def waves_of(vms, *waves, source=None, **spec):
    waves = [{"name": "w", "patterns": ["*"]} | wave for wave in waves or [{}]]
    spec |= {"sourceCluster": {"kind": "VmwareSource", "name": "lab"}, "waves": waves}
    limits = SourceSpec.model_validate(source or {})
    return estimate(PlanSpec.model_validate(spec), limits, vms, RATES, SATURDAY)


def figures(wave):
    return wave.seconds, wave.typical_downtime_seconds, wave.longest_downtime_seconds


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, (420, 217, 417)),
        ({"concurrency": 2}, (540, 217, 417)),
        ({"source": {"maxConcurrentExports": 1}}, (760, 217, 417)),
        # 4 MB/s each for 250 s, 6 MB/s each for 167 s, and then the VM's own 10 MB/s for 200 s.
        ({"source": {"bandwidthLimit": "12M"}}, (637, 434, 634)),
    ],
)
def test_cold_vms_take_turns_within_every_limit(limits, expected):
    (wave,) = waves_of([vm(1), vm(2), vm(4)], **limits)
    assert figures(wave) == expected
    assert wave.longest_down_vm == "vm-4"


def test_a_vms_own_limit_counts_only_if_it_is_lower_and_a_conversion_comes_on_top():
    options = [{"bandwidthLimit": "1M"}, {"bandwidthLimit": "1G"}, {"convertGuest": {}}]
    downtimes = [waves_of([vm(1, options=one)])[0].longest_downtime_seconds for one in options]
    assert downtimes == [1017, 117, 417]


def test_the_first_vm_of_an_all_or_nothing_wave_is_off_until_the_last_is_copied():
    impatient = {"timeouts": {"holdSeconds": 300, "sourceOffSeconds": 700}}
    vms = [vm(size, options=impatient) for size in (1, 2, 4)]
    (wave,) = waves_of(vms, {"allOrNothing": True}, concurrency=1)
    assert (*figures(wave), wave.longest_down_vm) == (760, 637, 757, "vm-1")
    assert wave.problems == [
        "1 VM would outlast timeouts.sourceOffSeconds and roll back, the first being vm-1",
        "2 VMs would outlast timeouts.holdSeconds and roll back, the first being vm-1",
    ]
    assert waves_of(vms, concurrency=1)[0].problems == []


def test_warm_vms_are_read_twice_ahead_and_their_downtime_does_not_grow_with_them():
    warm = {"warm": {"maxDowntimeSeconds": 30}}
    vms = [vm(1, "a"), vm(10, "b", warm), vm(50, "c", warm)]
    a, b, c = waves_of(vms, {"name": "a"}, {"name": "b"}, {"name": "c"})
    assert (b.sync_seconds, c.sync_seconds) == (2000, 10000)
    assert figures(b) == figures(c) == (50, 47, 47)
    assert b.start_time == SATURDAY + timedelta(seconds=2000)
    assert c.start_time == a.end_time + timedelta(seconds=10000)

    (known,) = waves_of([vm(50, options=warm, is_verified=True, warm_seconds=4)])
    assert (known.start_time, known.longest_downtime_seconds) == (SATURDAY, 21)
    (compared,) = waves_of([vm(10, options={"warm": {"fullComparison": True}})])
    assert compared.longest_downtime_seconds == 1000 + 60 + 17


@pytest.mark.parametrize(
    ("not_after", "problem"),
    [
        (1360, None),
        (1300, "it needs 1 min more than its window has; all its VMs would be begun"),
        (1240, "it needs 2 min more than its window has, so 1 VM would not be begun"),
        (1120, "it could not begin before 2027-01-09 22:18:40 UTC"),
    ],
)
def test_a_wave_has_what_the_one_before_leaves_of_its_window(not_after, problem):
    gate = {"notBefore": stamp(1000), "notAfter": stamp(not_after)}
    vms = [vm(1, "a"), vm(1, "b"), vm(1, "b")]
    a, b = waves_of(vms, {"name": "a"}, {"name": "b"}, gate=gate, concurrency=1)
    assert a.problems == []
    assert [one[: len(problem)] for one in b.problems] == [problem] * bool(problem)


def test_volumes_add_up_by_class_and_the_spool_holds_the_largest_that_can_meet():
    vms = [
        vm(1, volumes=[("fast", 8), ("", 5)], uses_spool=True),
        vm(2, volumes=[("fast", 8)], uses_spool=True),
        vm(4, uses_spool=True),
        vm(9),
    ]
    (wave,) = waves_of(vms, concurrency=2)
    assert (wave.volume_bytes, wave.spool_bytes) == ({"": 5, "fast": 16}, 6 * GB)


@given(
    st.lists(
        st.tuples(st.integers(0, 10**13), st.integers(1, 10**9), st.integers(0, 99)), min_size=1
    ),
    st.integers(1, 9),
    st.integers(10**5, 10**9),
)
def test_a_schedule_ends_and_breaks_no_limit(given_tasks, at_once, bandwidth):
    tasks = [Task(*task) for task in given_tasks]
    turns = schedule(tasks, at_once, bandwidth)
    end = max(turn.end for turn in turns)
    assert end >= 0.999 * sum(task.bytes for task in tasks) / bandwidth
    for task, turn in zip(tasks, turns, strict=True):
        assert sum(other.start <= turn.start < other.end for other in turns) <= at_once
        alone = task.bytes / task.bytes_per_second + task.other_seconds
        assert turn.end - turn.start >= alone - 1e-9 * end


def test_rates_come_from_the_imports_that_tell_something():
    imports = [
        moved(size=GB, copy=10, fixed=20),
        moved(size=5 * GB, copy=110, fixed=230, conversion={"seconds": 200}),
        moved(size=10**6, copy=9, fixed=40),
        moved(size=GB, copy=1000, fixed=30, spec={"bandwidthLimit": "1M"}),
        moved(size=99 * GB, copy=5, fixed=7, spec={"warm": {}}),
        moved(size=GB, copy=9000, conditions=[]),
    ]
    assert rates_of(imports).wire() == {
        "bytesPerSecond": {"value": 50e6, "origin": "measured", "imports": 2},
        "fixedSeconds": {"value": 30, "origin": "measured", "imports": 4},
        "conversionSeconds": {"value": 200, "origin": "measured", "imports": 1},
        "warmSeconds": {"value": 12, "origin": "measured", "imports": 1},
    }
    assert rates_of(imports[2:]).bytes_per_second.value == 1e6
    assert rates_of(imports[2:3]).bytes_per_second.origin == "assumed"
    assert rates_of(imports, given=7).bytes_per_second.value == 7


def test_a_vm_that_is_off_already_has_no_downtime_to_outlast():
    limited = {"timeouts": {"sourceOffSeconds": 600}}
    (wave,) = waves_of([vm(100, options=limited, is_running=False), vm(1, options=limited)])
    assert (figures(wave), wave.problems) == ((10020, 117, 117), [])


def test_a_window_at_the_end_of_time_does_not_overflow():
    (wave,) = waves_of([vm(1)], gate={"notBefore": "9999-12-31T23:59:59Z"})
    assert wave.seconds == 120
