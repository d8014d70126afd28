"""The workflows of those kubemox kinds that are not guests."""
