"""Watches custom resources, and starts, signals or cancels their workflows."""
