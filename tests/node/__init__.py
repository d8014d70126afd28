"""The image and the chart on a real kubelet. `make test-node` runs it, and nothing else does."""
