"""Converters for the operators that TensorFlow and TFLite mean alike. Each frontend registers them."""
