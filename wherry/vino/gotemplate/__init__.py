"""The part of Go's text/template and of Sprig that network data templates use.

A template sees only the values that it is given, and whatever is not understood is an error.
"""
