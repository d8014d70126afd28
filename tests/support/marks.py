"""CI runs some cases of a costly test, and `make test-long` the others."""

import pytest


def long_cases(*cases):
    return [
        pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.long)
        for case in cases
    ]
