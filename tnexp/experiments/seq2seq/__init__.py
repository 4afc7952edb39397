"""The matrix product operator on cellular automata, beside a windowed classifier."""
