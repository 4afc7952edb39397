"""What all figures share, and a model's own. Only code that draws imports this, and matplotlib."""
