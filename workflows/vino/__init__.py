"""Deploying a Vino, and removing it."""
