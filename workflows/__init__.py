"""One module per lifecycle, over a few shared ones. No I/O and no vendor SDK."""
