"""The steps of the machine lifecycle."""
