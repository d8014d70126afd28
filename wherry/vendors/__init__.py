"""One package for each system that wherry talks to."""
