"""Chains of cores: what they are, what they answer, and how they are stored."""
