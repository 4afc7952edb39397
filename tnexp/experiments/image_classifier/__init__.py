"""The MPS classifier on images: its error against the rank, and the bonds that it keeps."""
