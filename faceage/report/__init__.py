"""Figures, tables, the page and the run folder."""
