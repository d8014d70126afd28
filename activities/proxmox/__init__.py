"""The activities of those kubemox kinds that are not guests."""
