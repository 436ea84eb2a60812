"""A small worker to copy from: it bundles a text file with all that it `#include`s.

    example.py [--startup SECONDS] @FLAGS              once; FLAGS has two lines, SOURCE and OUTPUT
    example.py [--startup SECONDS] --persistent_worker  for many requests, in the JSON protocol

It needs only the standard library, and supports multiplexing, `sandbox_dir` and cancellation.
"""

import argparse
import json
import os
import re
import sys
import threading
import time
from typing import Any

INCLUDE = re.compile(r'^#include "(.+)"\n?', re.MULTILINE)
MOST_CACHED = 10_000
# By digest and never by path: the next request may have another file at the same path.
parsed: dict[str, list[str]] = {}


def parse(path: str, digest: str | None) -> list[str]:
    """Text and included paths, in turn."""
    pieces = parsed.get(digest or "")
    if pieces is None:
        with open(path, encoding="utf-8") as file:
            pieces = INCLUDE.split(file.read())
        if len(parsed) >= MOST_CACHED:
            parsed.clear()
        if digest:
            parsed[digest] = pieces
    return pieces


def bundle(request: dict[str, Any], cancelled: threading.Event) -> dict[str, Any]:
    """Each file is included once. Returns the response."""
    root = request.get("sandboxDir", "")
    digests = {each["path"]: each.get("digest") for each in request.get("inputs", ())}
    seen = set()

    def expand(path: str) -> str:
        if path in seen or cancelled.is_set():
            return ""
        seen.add(path)
        pieces = parse(os.path.join(root, path), digests.get(path))
        return "".join(expand(piece) if at % 2 else piece for at, piece in enumerate(pieces))

    try:
        source, output = request.get("arguments", ())
        text = expand(source)
        if cancelled.is_set():
            return {"wasCancelled": True}
        with open(os.path.join(root, output), "w", encoding="utf-8") as file:
            file.write(text)
    except (OSError, ValueError, RecursionError) as error:
        return {"exitCode": 1, "output": f"bundle: {error}\n"}
    return {}


def serve() -> None:
    in_flight: dict[int, threading.Event] = {}
    writing = threading.Lock()

    def answer(request: dict[str, Any], number: int) -> None:
        response = bundle(request, in_flight[number])
        del in_flight[number]
        with writing:  # Standard output is for responses alone; anything else goes to stderr.
            print(json.dumps({**response, "requestId": number}), flush=True)

    for line in sys.stdin:
        request = json.loads(line)
        number = request.get("requestId", 0)
        if not request.get("cancel"):
            in_flight[number] = threading.Event()
            threading.Thread(target=answer, args=[request, number]).start()
        elif cancelled := in_flight.get(number):
            cancelled.set()


def main() -> int:
    parser = argparse.ArgumentParser(fromfile_prefix_chars="@")
    parser.add_argument("--startup", type=float, default=0, help="stands in for a slow runtime")
    parser.add_argument("--persistent_worker", action="store_true")
    parser.add_argument("arguments", nargs="*")
    given = parser.parse_args()
    time.sleep(given.startup)
    if given.persistent_worker:
        serve()
        return 0
    response = bundle({"arguments": given.arguments}, threading.Event())
    sys.stderr.write(response.get("output", ""))
    return int(response.get("exitCode", 0))


if __name__ == "__main__":
    sys.exit(main())
