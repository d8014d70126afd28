"""Harvester with Longhorn, in each of the releases that wherry supports."""
