"""How long the updater waits for its language model. It imports nothing, for --help."""

TIMEOUT = 300.0  # seconds; a model on a laptop's CPU takes minutes
RETRIES = 6
