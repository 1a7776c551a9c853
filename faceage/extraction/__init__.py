"""Run detection and matchers over image files, under Lightning and through the cache."""
