"""What a user is told about a fault: an exception if it stops the run, and otherwise a caution."""

from dataclasses import dataclass


class FaceageError(Exception):
    """A fault in the input or the settings. The message names the cause and the fix.

    Example:
        >>> faceage.Analysis(fmr=[])
        Traceback (most recent call last):
        faceage.errors.FaceageError: analysis.fmr ...
    """


@dataclass(frozen=True)
class Caution:
    """Something that a reader must know before quoting a result.

    Args:
        code: A fixed word for programs to test, such as `rough_threshold`.
        text: The sentence for people, which may be reworded in any release.

    Example:
        >>> [caution.code for caution in faceage.study(scores).cautions]
        ['few_subjects']
    """

    code: str
    text: str

    def __str__(self) -> str:
        return self.text


def require(condition: object, message: str) -> None:
    """Raise `FaceageError(message)` unless the condition holds."""
    if not condition:
        raise FaceageError(message)
