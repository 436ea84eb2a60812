"""`spawnfs ninja`: the user's Ninja runs the build, and each command that it starts is sandboxed.

request     what the user asked for, and what came of it
build       runs Ninja, and again if need be
shell       stands in for /bin/sh, and passes each of Ninja's commands to this process
enter       starts Ninja in a mount namespace that has that stand-in
redirect    gives Ninja the stand-in where there is no namespace
commands    finds each command's edge, and runs it in a sandbox or outside
choice      whether commands run in views, or in place
edges       which commands run, and which came too early
in_views    a command's strict run, and perhaps a lenient one
in_place    its watched run, where there can be no view
guard       judges each change that such a run would make
job         what a command's runs say about the outputs that it may not see
sandbox     one run of a command, through the pipeline
landing     repeats on disk what a command did to its view
ownership   which files are the user's
running     a command's umask, streams and session
findings    which reads and writes are faults of the build file
report      findings in words, and as JSON
project     which directories are the project's, and which files are no concern of the user's
reach       what else of the host a command needs
graph       which edge waits for which
manifest    reads build.ninja
syntax      the grammar of manifests, dyndep files and depfiles
"""
