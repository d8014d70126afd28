"""The Kubernetes API: requests, watches, status, Secrets and locks."""
