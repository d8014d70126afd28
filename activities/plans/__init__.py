"""The activities of a plan: watching its imports, and moving them on."""
