"""The read-only part of NFC, the protocol by which an ESXi host serves disks on port 902.

VMware publishes no specification. docs/warm-import.md credits the projects that have described it.
"""
