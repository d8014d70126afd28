"""Proxmox VE, through proxmoxer."""
