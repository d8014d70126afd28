"""What an import's activities share: the journal, preflight checks and the target's manifest."""
