"""What each Command runs: `python -m gpuyard.tasks`, with its request in the environment and secrets on stdin."""
