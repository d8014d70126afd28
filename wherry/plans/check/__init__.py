"""What a plan would do, judged from a dry run. Pure."""
