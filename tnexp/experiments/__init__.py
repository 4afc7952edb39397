"""One module for each kind of experiment: its cells, its rows, its plot and its checks."""
