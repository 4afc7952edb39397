"""Figure 3: how closely each model approximates random tensors, against the rank."""
