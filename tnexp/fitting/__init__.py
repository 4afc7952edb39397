"""How a table or a tensor is fitted: what is tried, with which optimiser, and for how long."""
