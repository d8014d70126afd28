"""One module per lifecycle, saying which run each of its objects calls for."""
