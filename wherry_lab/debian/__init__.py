"""Real Debian guests, each built once and kept in the cache. Building one takes root."""
