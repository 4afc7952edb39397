"""Settings, cells, their execution and their results. Nothing here knows about tensors."""
