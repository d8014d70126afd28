"""Virtink without its migration controller, which wherry replaces."""
