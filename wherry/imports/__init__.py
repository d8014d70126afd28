"""What an import's steps share: the journal, preflight checks and the target's manifest."""
