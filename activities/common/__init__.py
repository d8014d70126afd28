"""What the activities of every workflow share."""
