"""OVA files on a web server, as a source of VMs."""
