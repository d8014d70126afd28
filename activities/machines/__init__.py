"""The activities of the machine lifecycle."""
