"""Whether the kernel may send a READ that no process waits for.

With no OPEN, some kernels let go of a closed file's inode while it is still being read ahead
(CVE-2025-68821). If memory then runs short in the daemon, it may evict that inode, and wait for a
page that only its own reply can unlock. Without FUSE_ASYNC_READ, the process that caused a READ
waits for it with the file open, even if it is killed or stopped, so no such inode can be evicted.

The fault came in 6.9, and was copied to the stable series from 5.15 on. The choice is made at INIT,
before anything can be tried, so only a release that is known to have the fix is trusted.

On any other, a command that reads a large cold file waits for each piece that would have come while
it worked. That cost has not been measured. Warm files are not affected.
"""

import re

_FIXED_IN_SERIES = {(6, 1): 160, (6, 6): 120, (6, 12): 64}
_FIXED_FROM = (6, 18, 3)


def are_safe(release: str, version: str) -> bool:
    """Both are from `uname`. Debian 12 says 6.1.0 in the first, and the truth in the second."""
    number = r"(\d+)\.(\d+)\.?(\d*)"
    numbers = re.search(f" Debian {number}", version) or re.match(number, release)
    if numbers is None:
        return False
    major, minor, patch = (int(each or 0) for each in numbers.groups())
    if (major, minor) in _FIXED_IN_SERIES:
        return patch >= _FIXED_IN_SERIES[major, minor]
    return (major, minor, patch) >= _FIXED_FROM
