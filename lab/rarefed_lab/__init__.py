"""Many sites on one machine: split, run, simulate and report."""
