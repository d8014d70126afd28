"""The client of Proxmox VE's API."""
