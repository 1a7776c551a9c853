"""Manifests, data set layouts, selection protocols and the synthetic cohort."""
