"""The objects behind a Vino: what they should be, whose they are, and how their pods fare."""
