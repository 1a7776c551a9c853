"""The drawn cohort, on which everything runs offline."""
