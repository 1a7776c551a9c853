"""Linear mixed models by maximum likelihood, for thousands of resamples at once."""
