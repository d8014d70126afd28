"""Moving running VMs: one, or all of a node."""
