"""Bazel logs some text with each byte of its UTF-8 as a Latin-1 character: `é` as `Ã©`.

Bazel 7 does so everywhere. Bazel 9 does so in the JSON log, but for the environment, and not in
the compact log. No log names its Bazel, and `Ã©` may be a real name, so one string cannot tell
how it is spelled. The strings that Bazel writes in the same way are therefore judged together.
"""

import os
from collections.abc import Collection


def mended(text: str) -> str:
    """The text that `text` spells as Latin-1, or `text` itself if it spells none."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text


def are_latin1(texts: Collection[str], execroot: str | None = None) -> bool:
    """Whether `texts` need mending.

    Those that are paths in `execroot` decide, by the spelling under which more of them exist.
    Failing that, one that cannot be mended, such as `é`, shows that all are right as they are.
    """
    odd = {text for text in texts if not text.isascii()}
    if execroot is not None:
        as_logged = sum(os.path.lexists(f"{execroot}/{text}") for text in odd)
        as_mended = sum(
            mended(text) != text and os.path.lexists(f"{execroot}/{mended(text)}") for text in odd
        )
        if as_logged != as_mended:
            return as_mended > as_logged
    return all(mended(text) != text for text in odd)
