"""Proxmox VE as a provider of machines and a backend of migrations."""
