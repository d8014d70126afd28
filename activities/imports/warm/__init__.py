"""The activities of a warm import: its passes, its rehearsals, and the way back from a cutover."""
