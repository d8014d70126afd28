"""What an import does for the guest itself: converting it, and seeing that it is up."""
