"""What `wherry vms` reads, selects and prints."""
