"""What an NPU will take of a model."""
