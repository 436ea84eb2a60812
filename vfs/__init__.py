"""Input trees, and the two filesystems that serve them. No sockets and no spawns.

Start at `tree`, which describes a view, and `folder`, which says what one of its directories holds
now. `cached` and `mapped` are the filesystems. What both need, or a stager does, is at this level.
"""
