"""`make bench`. Run it on an otherwise idle machine."""
