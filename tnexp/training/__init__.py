"""Optimisers, and the search around them."""
