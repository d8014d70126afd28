"""The repository's own files."""

from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
SAMPLES = ROOT / "tests/samples"
"""Made for these tests, in the shapes that other tools' sources and bug reports describe."""


def example(name):
    return yaml.safe_load((EXAMPLES / name).read_text())
