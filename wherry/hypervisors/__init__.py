"""Adapters for the systems that VMs come from or run on."""
