"""Not losing Ctrl-C.

Python runs a signal's handler wherever it happens to be. If that is a finaliser or a weak
reference's callback, and every import runs one, it prints the handler's exception and carries on.
A command imports this module before any other, so it must load nothing itself.
"""

import _signal  # type: ignore[import-not-found]
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType


def die_at_interrupt() -> None:
    """For as long as there is nothing to clean up. A SIGINT that the parent ignored stays so."""
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def raise_at(numbers: list[int]) -> None:
    """Makes each of these signals raise Interrupted in the main thread."""
    sys.unraisablehook = _on_dropped
    for number in numbers:
        _signal.signal(number, _on_signal)


def _on_signal(number: int, frame: "FrameType | None") -> None:
    # Clean-up is short. A second signal ends the process at once, and the next run sweeps up.
    _signal.signal(number, _signal.SIG_DFL)
    if _can_raise(frame):
        raise Interrupted(number)
    _raise_soon(number)


def _on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
    if isinstance(dropped.exc_value, Interrupted):
        _raise_soon(dropped.exc_value.number)
    else:
        sys.__unraisablehook__(dropped)


def _raise_soon(number: int) -> None:
    """At the next call that can. Sending the signal again would run its handler right here."""

    def on_event(frame: "FrameType", event: str, _: object) -> None:
        if event in ("call", "c_call") and _can_raise(frame):
            raise Interrupted(number)  # Python then removes this function.

    sys.setprofile(on_event)


def _can_raise(frame: "FrameType | None") -> bool:
    """Not in an import, where extension modules swallow errors, and `class` wraps them."""
    while frame is not None:
        code = frame.f_code
        if code is _on_dropped.__code__ or code.co_filename.startswith("<frozen importlib"):
            return False
        frame = frame.f_back
    return True
