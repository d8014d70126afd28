"""A real OpenStack from PyPI. `inside` holds what runs in its own virtual environment."""
