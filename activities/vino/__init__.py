"""The activities of a Vino: libvirt alone, or libvirt with BareMetalHosts."""
