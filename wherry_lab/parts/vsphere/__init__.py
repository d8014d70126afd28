"""A vCenter that an unmodified pyVmomi talks to over TLS."""
