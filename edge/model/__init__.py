"""The model file, the head on top of a network's features, and inspection with both."""
