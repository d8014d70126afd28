"""A local stack for demos, tests and benchmarks. It shares no code with what it tests."""
