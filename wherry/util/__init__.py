"""Small helpers that know nothing about VMs."""
