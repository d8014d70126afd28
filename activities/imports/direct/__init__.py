"""The activities of a `Direct` transfer."""
