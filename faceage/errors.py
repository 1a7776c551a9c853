"""The one exception for faults that a user can fix."""


class FaceageError(Exception):
    """A fault in the input or the settings. The message names the cause and the fix."""


def require(condition: object, message: str) -> None:
    """Raise `FaceageError(message)` unless the condition holds."""
    if not condition:
        raise FaceageError(message)
