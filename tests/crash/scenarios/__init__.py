"""Each lifecycle played from start to end, and judged by what the cluster and hypervisors hold.

A scenario is a function of a `Stage`. It must pass whatever fault is injected, so it accepts every
ending that keeps the promise.
"""


def scenario(function, on_request=False):
    function.is_scenario, function.on_request = True, on_request
    return function


def scenario_on_request(function):
    """One that is too slow to be played with all the others."""
    return scenario(function, on_request=True)
