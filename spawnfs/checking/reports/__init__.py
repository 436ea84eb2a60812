"""A verdict as its readers want it: on a terminal, and in files. None knows a build tool.

`review` sets a verdict against a `baseline`. `causes` groups the findings that are left, in the
wording of `kinds`. `words`, `as_json`, `as_sarif` and `as_html` each render a `Review`.
"""
