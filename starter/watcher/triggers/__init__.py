"""Each module says which run the objects of its kinds call for."""
