"""One module for each story of `wherry demo`, with a `run(stage)` function."""
