"""Simulators of hypervisors and stand-ins for controllers. Each is a Part."""
