"""An ESXi host's NFC service, read-only."""
