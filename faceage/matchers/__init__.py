"""The matcher contract, and one module per backend."""
