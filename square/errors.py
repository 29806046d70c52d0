"""Errors that a user can act on."""


class SquareError(Exception):
    """A mistake or a limit, told in one line that names the cause and the fix."""


class ImageError(SquareError):
    """A file that cannot be read as an image."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(f"cannot read image {path}: {reason}")
        self.reason = reason


def first_line(error: BaseException) -> str:
    """The gist of a library's error, for use inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
