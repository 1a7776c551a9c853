"""The hardware that a command runs on, and the Lightning trainer for it."""
