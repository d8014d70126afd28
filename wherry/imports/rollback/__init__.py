"""Taking a finished import back to its source."""
