"""Importing a VM: the runbook, the copy of its disks, and the way back."""
