"""Machines: the providers that stand between the one lifecycle and each hypervisor's adapter."""
