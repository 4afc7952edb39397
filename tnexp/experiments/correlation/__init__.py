"""The correlation length of shared chains, beside the decay in their data."""
