"""A record for people to read. `tables`, `verdict` and `caveats` say what a report holds, and
`terminal`, `page` and `chart` draw it. Nothing here measures."""
