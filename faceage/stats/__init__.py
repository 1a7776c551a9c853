"""Mixed models, the subject bootstrap, error rates and thresholds. No torch."""
