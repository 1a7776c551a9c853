"""The report of an aging study."""
