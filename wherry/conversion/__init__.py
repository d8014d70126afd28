"""The program of a conversion pod. virt-v2v converts; this does what that leaves undone.

It runs on Debian's own Python, for libguestfs, so it imports nothing else of wherry's.
"""
