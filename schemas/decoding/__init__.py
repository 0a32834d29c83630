"""From what a source read to typed events, or to the reason why not."""
