"""Models that predict a class from numeric features, and their training."""
