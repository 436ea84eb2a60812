"""Input trees, and the filesystems that serve them. No sockets and no spawns.

Start at `tree`, which describes a view, and `folder`, which says what one of its directories holds
now. `cached`, `direct` and `mapped` are the filesystems. What they or stagers share is here.
"""
