"""The errors that users see. Each message names its cause and needs no traceback."""

import os


class SpawnfsError(Exception):
    """Something that spawnfs refused or failed at."""


class InputError(SpawnfsError):
    """The caller's fault: a malformed spawn file, manifest, option or request."""


class UnavailableError(SpawnfsError):
    """A stager or backend that cannot work on this host."""

    def __init__(self, reason: str, remedy: str = "", name: str = "") -> None:
        said = f"{name} is unavailable: {reason}" if name else reason
        super().__init__(f"{said}. Remedy: {remedy}" if remedy else said)
        self.reason = reason
        self.remedy = remedy


def describe(error: BaseException) -> str:
    """One line for a person, without the `[Errno N]` that OSError prints."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error) or type(error).__name__
    paths = [p for p in (error.filename, error.filename2) if isinstance(p, str | bytes)]
    return ": ".join([*(os.fsdecode(p) for p in paths), error.strerror])


def quote(value: object) -> str:
    """A repr that stays short, whatever the input held."""
    if isinstance(value, dict | list | tuple):
        return "an object" if isinstance(value, dict) else "an array"
    text = repr(value[:400] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 300 else f"{text[:300]}…"


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey, and bytes that are no UTF-8."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def suggestion(wrong: object, known: list[str]) -> str:
    import difflib

    near = difflib.get_close_matches(str(wrong)[:100], known, n=1)
    return f"did you mean {near[0]!r}?" if near else f"known: {', '.join(known)}"


def refuse(code: int) -> OSError:
    """The OSError that makes a filesystem request fail with `code`."""
    return OSError(code, os.strerror(code))


class within:
    """Puts `place` in front of any InputError, so that messages name file, spawn and field."""

    def __init__(self, place: str) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: object, _traceback: object) -> None:
        if self._place and isinstance(error, InputError):
            raise InputError(f"{self._place}: {error}") from None
