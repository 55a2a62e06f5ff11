"""The decoder that runs TensorFlow's native op."""
