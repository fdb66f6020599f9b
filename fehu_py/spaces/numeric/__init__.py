"""What the numeric kinds share: bounds, samplers, masks and clipping."""
