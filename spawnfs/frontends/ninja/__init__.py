"""`spawnfs ninja`: the user's Ninja runs the build, and `spawnfs.checking` judges what it did.

request     what the user asked for, and which Ninja that takes
build       runs Ninja under the listener
aftermath   has the finished build checked
project     answers the check's questions about a build directory
graph       turns edges into steps
roots       which directories are the project's
generators  what CMake and Meson state about a build directory, and keep in it
advice      what to change, in each generator's terms
logs        reads .ninja_log and .ninja_deps
manifest    reads build.ninja
syntax      the grammar of manifests, dyndep files and depfiles
"""
