"""The activities of live migrations and evacuations."""
