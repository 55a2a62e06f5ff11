"""What a worker does with a unit."""
