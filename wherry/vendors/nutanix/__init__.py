"""Nutanix as a provider of OpenShift's Machines."""
