"""What users call: the estimators, answers in the table's own labels, and model files."""
