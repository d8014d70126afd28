"""The activities of each lifecycle: thin, idempotent functions over the adapters."""
