# mypy: disable-error-code="import-not-found"
"""Python loads this first in every process of OpenStack's, and in those that they start."""

import os

import loopback

loopback.install({int(port) for port in os.environ.get("LAB_PORTS", "").split()})
