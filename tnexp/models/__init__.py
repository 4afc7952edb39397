"""Distributions over rows of codes, and what they answer. No labels, and no files."""
