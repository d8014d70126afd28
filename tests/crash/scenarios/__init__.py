"""Each lifecycle played from start to end, and judged by what the cluster and hypervisors hold.

A scenario is a function of a `Stage`. It must pass whatever fault is injected, so it accepts every
ending that keeps the promise.
"""


def scenario(function):
    function.is_scenario = True
    return function
