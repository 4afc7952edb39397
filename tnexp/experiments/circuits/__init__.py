"""The tree circuit on pairs of digits and on the iris data, clean and under noise."""
