"""Fits with fixed effects, which are eliminated and never become columns. See `csrc/effects`."""
