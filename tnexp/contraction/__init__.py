"""Compiled functions on arrays: the value of a network on many rows, and its gradient."""
