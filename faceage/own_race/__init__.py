"""Ricanek et al.'s own-race-bias experiment, and the controls that test its claim."""
