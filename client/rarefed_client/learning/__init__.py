"""The mathematics of learning, with no knowledge of steps, sums or state."""
