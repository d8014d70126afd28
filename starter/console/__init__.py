"""What the commands do. Kept apart from `starter.cli`, all of which `wherry --help` imports."""
