"""VMs, on whichever platform."""
