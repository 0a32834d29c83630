"""What hosts a model: shards, the duplicate window, snapshots and Arrow."""
