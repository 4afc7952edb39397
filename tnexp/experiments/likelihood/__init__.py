"""Figure 4: the best training NLL of each model on whole tables, against the rank."""
