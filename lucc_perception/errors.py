"""Errors whose message is written for the user and names the cause in one line."""


class LuccError(Exception):
    """The job cannot go on."""


class FrameError(LuccError):
    """One frame is unusable; the frames after it may be fine."""


class NotAPictureError(FrameError):
    """An image holds measurements, such as depth, and no camera's picture."""


class EngineError(LuccError):
    """A back end cannot run, or gave a result that cannot be trusted."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error, which may run to pages, to its headline."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
