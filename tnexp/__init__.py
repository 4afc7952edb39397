"""Tensor-network models of discrete data."""

__version__ = "0.1.0"
