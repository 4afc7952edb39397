"""Whole fitting procedures, the graph baselines, and the scikit-learn estimators."""
