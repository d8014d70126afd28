"""The commands and their flags. Each module adds its commands to `app`.

They import what they need inside the command, so that `wherry --help` is instant.
"""
