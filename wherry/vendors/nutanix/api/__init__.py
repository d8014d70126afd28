"""Nutanix Prism Central, through its v4 API."""
