"""Checking a build: which of its steps' accesses are faults of its build files.

A *step* is one command of a build, and a *finding* is one fault. Nothing here knows a build tool.
Each supplies a `Project`: its graph, its own files, and its advice.

graph         steps, and which comes before which
project       what a build tool supplies
check         from a finished build to a verdict, by way of all below
intake        turns what the listener heard into records
headers       the compiles whose search for headers need not be heard
records       keeps each step's accesses from one build to the next
judge         accesses and a graph go in, and findings come out
makers        which step makes a file, whether it declares that or not
exemptions    the files that tools keep for themselves
proof         decides by replays what accesses alone cannot
suspects      the outputs that a step may depend on without having opened them
replay        one run of a step in a view, of which nothing lands
verdict       findings, and steps that went unchecked
report        a verdict in words, and as JSON
restrictions  the --sandbox options, for commands that run on the real disk
"""
