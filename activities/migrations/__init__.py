"""The steps of live migrations and evacuations."""
