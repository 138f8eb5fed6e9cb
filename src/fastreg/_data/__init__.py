"""Reading X, y, weights and offsets from any container."""
