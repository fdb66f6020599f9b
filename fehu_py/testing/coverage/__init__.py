"""`Coverage`: what was seen of each part of a space, beside what it declares."""
