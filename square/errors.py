"""Errors that a user can act on."""

from square.dependencies import how_to_install


class SquareError(Exception):
    """A mistake or a limit, told in one line that names the cause and the fix."""


class ImageError(SquareError):
    """A file that cannot be read as an image. The cause is `passing` if it is not the file's content."""

    def __init__(self, path: object, reason: str, passing: bool = False) -> None:
        super().__init__(f"cannot read image {path}: {reason}")
        self.reason, self.passing = reason, passing


class DamagedFile(SquareError):
    """A file of square's own that can no longer be read."""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, for use inside a one-line message."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return how_to_install(error.name)
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
