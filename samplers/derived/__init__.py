"""What is worked out from a model's graph, for any model."""
