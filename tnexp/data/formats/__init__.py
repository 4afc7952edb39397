"""A module for each kind of table file: reading it, writing it, and filling its gaps in place."""
