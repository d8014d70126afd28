"""Ways to read a disk at any offset that belong to no vendor, and the check of all such ways."""
