"""Stand-ins for what cannot run in the lab. None reads the site; each refuses what the real one refuses."""
