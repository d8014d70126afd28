"""Harvester as a destination of imports."""
