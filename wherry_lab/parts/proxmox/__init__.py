"""A Proxmox VE cluster, as its REST API shows it."""
