"""Keeping volumes in step with the disks of a VM that runs."""
