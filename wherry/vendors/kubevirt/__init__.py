"""KubeVirt and its CDI, as a destination of imports and a backend of migrations."""
