"""Events, ledgers and rules, each defined once."""
