"""One host: SSH, its facts, the preflight checks, and the steps that make it a node."""
