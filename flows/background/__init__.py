"""What the leader does beside the flow."""
