"""The length that Bazel puts before each protocol buffer in a stream."""

_LONGEST = 5


def delimited(body: bytes) -> bytes:
    size, prefix = len(body), bytearray()
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size]) + body


def next_message(data: bytes | bytearray, at: int, limit: int) -> tuple[int, int] | None:
    """Where the body of the message at `at` starts and ends, if its length has arrived.

    The end may lie beyond `data`. Raises ValueError for a length over `limit`.
    """
    size = 0
    for count, byte in enumerate(data[at : at + _LONGEST]):
        size |= (byte & 0x7F) << 7 * count
        if size > limit or (byte > 0x7F and count == _LONGEST - 1):
            raise ValueError(f"a message claims to be over {limit:,} bytes long")
        if byte <= 0x7F:
            return at + count + 1, at + count + 1 + size
    return None
