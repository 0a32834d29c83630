"""What is done to a whole store."""
