import pytest


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Many scenarios share two cores, and one run may die a hundred times."""
    monkeypatch.setattr("tests.support.waiting.PATIENCE", 1800)
