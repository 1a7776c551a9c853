"""Network architectures, and fast ways to run them."""
