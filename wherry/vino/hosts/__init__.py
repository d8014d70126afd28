"""The VMs of a Vino: their addresses, the builders that define them, and their BareMetalHosts."""
