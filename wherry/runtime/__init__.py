"""What it takes to run as a process: logs, signals, probes and exit codes."""
