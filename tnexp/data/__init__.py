"""Tables and their labels, the shipped data sets, and downloads."""
