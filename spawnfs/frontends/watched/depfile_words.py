"""The names in a depfile, as compilers escape them."""

import re

_DEPFILE_WORD = re.compile(r"(?:[^\s\\]+|\\.)+", re.ASCII)
_DEPFILE_ESCAPE = re.compile(r"\\([ #:])|\$(\$)")


def depfile_paths(text: str) -> list[str]:
    """All that a Makefile fragment names, its targets too."""
    words = _DEPFILE_WORD.findall(text.replace("\\\n", " "))
    return [
        _DEPFILE_ESCAPE.sub(r"\1\2", word) if "\\" in word or "$" in word else word
        for word in (each.removesuffix(":") for each in words)
        if word
    ]
