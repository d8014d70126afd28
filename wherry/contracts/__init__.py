"""Names, inputs and results of workflows and their activities. Pure data."""
