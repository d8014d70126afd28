"""Kubernetes kinds, and the models from which our CRDs are generated. Pure data."""
