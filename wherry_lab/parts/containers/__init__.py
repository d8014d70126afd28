"""Pods of wherry's own image, whose program really runs."""
