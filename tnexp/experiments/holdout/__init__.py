"""Training, validation and test NLL against the rank: Figure 4 on rows that no fit has seen."""
