"""HTTP and TLS to addresses that users supply."""
