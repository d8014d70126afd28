"""Disk formats, and the spool that holds a disk between source and destination."""
