"""Names, inputs and results of workflows and their steps. Pure data."""
