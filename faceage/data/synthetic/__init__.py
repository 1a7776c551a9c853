"""A cohort of drawn faces that age, made from a seed."""
