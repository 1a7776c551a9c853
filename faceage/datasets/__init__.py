"""Manifests, data set layouts, their faults, and selection protocols."""
