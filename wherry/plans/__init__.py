"""Import plans: which VMs, where each stands, and what to do next."""
