"""vCenter and ESXi as an import source."""
