"""A plain function for each command. They are also the Python API."""
