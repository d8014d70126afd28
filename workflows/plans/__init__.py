"""The workflow of an ImportPlan."""
