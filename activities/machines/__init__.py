"""The activities of machines."""
