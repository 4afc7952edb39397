"""The paper's separations: exact low-rank cores, and how closely the rival families get."""
