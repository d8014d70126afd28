"""Virtink as a backend of migrations."""
