"""A few steps of the small network."""


def overrides(folder):
    return ["matcher.training.epochs=4"]
