"""Objectives, and optimisers that lower them from a given start. None of them sets a budget."""
