"""The activities of an import, one module for each thing that they act on."""
