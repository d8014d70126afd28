"""What starts workflows: the watcher of custom resources, and the command line."""
