"""The vendor-free logic of imports: protocols, preflight, the journal and the safety rules."""
