"""Whether a shared chain that has seen short strings of a grammar writes longer ones."""
