"""The activities: thin functions over the vendors' packages, each of them safe to repeat."""
