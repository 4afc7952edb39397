"""What a cell computes. This source is part of every cell's key, so nothing else belongs here."""
