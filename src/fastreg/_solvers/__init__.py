"""From a problem to a result."""
