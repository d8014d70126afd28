"""The steps of a plan: watching its imports, and moving them on."""
