"""Born machines on binary images, by two-site sweeps (Han et al., arXiv:1709.01662)."""
