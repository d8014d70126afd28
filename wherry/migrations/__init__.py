"""What live migration needs from a backend, whichever it is."""
