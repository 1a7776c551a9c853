"""Mixed models, bootstrap, bands and error rates, from genuine scores and thresholds."""
