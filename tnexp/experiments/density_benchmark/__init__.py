"""The density-estimation benchmarks: one model for each, chosen on its validation split alone."""
