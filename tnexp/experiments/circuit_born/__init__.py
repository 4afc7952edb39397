"""A small generative circuit, trained on bars and stripes without gradients."""
