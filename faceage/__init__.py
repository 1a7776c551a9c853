"""Measure how face recognition decays as people age."""

__version__ = "0.1.0"
