"""All classifiers on images, beside a linear model and a kernel machine."""
