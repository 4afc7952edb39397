"""Pure functions on arrays: the value of a chain on many rows, and its gradient."""
