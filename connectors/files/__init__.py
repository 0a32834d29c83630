"""Files, folders and pipes as sources."""
