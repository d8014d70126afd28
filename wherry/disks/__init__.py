"""Reading and writing disk formats."""
