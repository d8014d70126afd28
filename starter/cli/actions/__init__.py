"""What the commands do. Unlike `commands`, this is not imported for `wherry --help`."""
