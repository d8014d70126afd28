"""The activities that take a finished import back to its source."""
