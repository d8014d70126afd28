"""The workflows of a machine, on any provider."""
