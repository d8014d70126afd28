"""The activities that concern the guest inside the VM."""
