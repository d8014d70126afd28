"""The runbooks. They do no I/O, and use no vendor's SDK."""
