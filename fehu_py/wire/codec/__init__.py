"""Elements as bytes."""
