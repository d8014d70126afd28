"""Nutanix Prism Central, as its v4 API shows it."""
