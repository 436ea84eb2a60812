"""The line that a person edits for each finding, and which findings have one cause."""

import pytest

from spawnfs.checking.verdict import Finding, Location
from spawnfs.frontends.ninja.manifest import Manifest
from spawnfs.frontends.ninja.project import NinjaProject
from spawnfs.frontends.ninja.request import NinjaRequest
from tests.frontends.ninja.conftest import INPUT, QUICK_CMAKE, marked, program


class Asked:
    """Of a build directory that need not have been built."""

    def __init__(self, tree):
        build = str(tree.build.resolve())
        self.project = NinjaProject(
            NinjaRequest(directory=build, env={}), Manifest(build, "build.ninja")
        )

    def step(self, output):
        return self.project.graph.by_spelling[output]

    def location(self, output, path=""):
        return self.project.locate(self.step(output), path)

    def cause(self, output, path="/a.h"):
        return self.project.cause(Finding(INPUT, self.step(output).id, path), self.step(output))


BY_HAND = """\
# A comment does not go on. $
flags = -O0 $
    -g
rule cc
  command = gcc $flags -c $in -o $out
rule sh
  # Nor does this. $
  command = $cmd

build $
    a.o: cc $
    ../a.c
include more.ninja
subninja sub.ninja
"""
GENERIC = "build {0}: sh ../a.c\n  cmd = gcc -c ../a.c -o {0}\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_manifest_written_by_hand(tree, newline):
    files = {
        "build.ninja": BY_HAND, "more.ninja": "\n\nbuild b.o: cc ../a.c\n",
        "sub.ninja": GENERIC.format("c.o") + GENERIC.format("d.o"),
    }  # fmt: skip
    tree.write({f"build/{name}": text.replace("\n", newline) for name, text in files.items()})
    asked, lines = Asked(tree), [("build", 10), ("more", 3), ("sub", 1), ("sub", 3)]
    outputs = ["a.o", "b.o", "c.o", "d.o"]
    places = [Location(f"{tree.build}/{name}.ninja", line) for name, line in lines]
    assert list(map(asked.location, outputs)) == places
    rule = Location(f"{tree.build}/build.ninja", 4)
    assert list(map(asked.cause, outputs)) == [rule, rule, *places[2:]]
    assert asked.cause("a.o", "/blob.bin") == places[0]


def test_one_depfile_mends_all_the_edges_of_a_rule(tree):
    rule = "rule cc\n  command = gcc -c $in -o $out{}\nbuild a.o: cc ../a.c\nbuild b.o: cc ../a.c\n"
    tree.write({"a.c": '#include "a.h"', "a.h": ""})
    tree.manifest(rule.format(""))
    advice = tree.ours().advice
    assert len(advice) == 2
    assert all(each.startswith("give the rule a depfile") for each in advice)
    flags, *lines = advice[0].split("`")[1::2]
    tree.manifest(rule.format("\n  ".join([f" {flags}", *lines])))
    assert tree.ours("--check").findings == []


CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(p C)
include(${CMAKE_CURRENT_LIST_DIR}/helpers.cmake)
generate(a)
generate(b)
add_library(shared SHARED m.c a b)  # shared
set_target_properties(shared PROPERTIES VERSION 1)
add_custom_command(TARGET shared POST_BUILD COMMAND touch left)  # post
add_subdirectory(sub)
"""
HELPERS = """\
function(generate name)
  add_custom_command(OUTPUT ${name} COMMAND touch ${name})  # function
endfunction()
"""
SUB = """\
string(TOLOWER X x)
string(TOLOWER Y y)
add_custom_command(OUTPUT ${x} COMMAND touch ${x})
add_custom_command(OUTPUT ${y} COMMAND touch ${y})
add_custom_command(OUTPUT ../${x}.up COMMAND echo up WORKING_DIRECTORY ..)  # up
generate(c)
add_custom_target(chore COMMAND true DEPENDS x y c ../x.up)  # chore
"""


def test_cmake(tree):
    tree.write(
        {"CMakeLists.txt": CMAKE, "helpers.cmake": HELPERS, "sub/CMakeLists.txt": SUB, "m.c": ""}
    )
    tree.run(program("cmake"), *QUICK_CMAKE, "-B", tree.build)
    asked = Asked(tree)
    expected = {
        "a": "function", "b": "function", "sub/c": "function", "x.up": "up",
        "CMakeFiles/shared.dir/m.c.o": "shared", "libshared.so.1": "shared",
        "libshared.so": "shared", "sub/CMakeFiles/chore": "chore",
    }  # fmt: skip
    for output, marker in expected.items():
        assert asked.location(output) == asked.cause(output) == marked(tree.root, marker), output
    assert asked.location("libshared.so", f"{tree.build}/left") == marked(tree.root, "post")
    vague = Location(f"{tree.root}/sub/CMakeLists.txt", 1)
    assert asked.location("sub/x") == asked.location("sub/y") == vague
    assert asked.cause("sub/x") != asked.cause("sub/y")
    assert asked.location("clean").file == f"{tree.build}/build.ninja"


MESON = """\
project('p', 'c')
cp = find_program('cp')
copier = generator(cp, output: '@BASENAME@.c', arguments: ['@INPUT@', '@OUTPUT@'])  # generator
custom_target('named', output: 'a', command: ['touch', '@OUTPUT@'])  # named
custom_target(  # nameless
  output: ['b', 'c'], command: ['touch', '@OUTPUT@'])
foreach name : ['d', 'e']
  custom_target(name, output: name + '.h', command: ['touch', '@OUTPUT@'])  # loop
endforeach
vcs_tag(input: 'g.in', output: 'tag.h')  # tag
run_target('chore', command: 'true')  # chore
subdir('sub')
"""
MESON_SUB = """\
static_library('l', copier.process('../g.in'))  # library
executable('l', '../m.c')  # program
executable('X'.to_lower(), '../m.c')
executable('Y'.to_lower(), '../m.c')
"""


def test_meson(tree):
    tree.write({"meson.build": MESON, "sub/meson.build": MESON_SUB, "m.c": "", "g.in": ""})
    tree.env["CC"] = "gcc"
    tree.run(program("meson"), "setup", tree.build)
    asked = Asked(tree)
    expected = {
        "a": "named", "b": "nameless", "d.h": "loop", "e.h": "loop", "tag.h": "tag",
        "meson-internal__chore": "chore", "sub/libl.a.p/g.c": "generator",
        "sub/libl.a": "library", "sub/l": "program", "sub/l.p/.._m.c.o": "program",
    }  # fmt: skip
    for output, marker in expected.items():
        assert asked.location(output) == asked.cause(output) == marked(tree.root, marker), output
    assert asked.location("sub/x") == Location(f"{tree.root}/sub/meson.build", 1)
    assert asked.cause("sub/x") != asked.cause("sub/y")


GN = """\
group("all") { deps = ["//sub:gen-it", "//sub:lib"] }
toolchain("gcc") {
  tool("cc") {
    command = "gcc -c {{source}} -o {{output}}"
    outputs = ["{{source_name_part}}.o"]
  }
  tool("stamp") { command = "touch {{output}}" }
}
"""
GN_SUB = """\
# action("gen-it") {
action("gen-it") {  # action
  script = "gen.py"
  outputs = ["$root_gen_dir/gen.h"]
}
source_set("lib") {  # sources
  sources = ["m.c"]
}
"""


def test_gn(tree):
    config = {".gn": 'buildconfig = "//config.gn"', "config.gn": 'set_default_toolchain("//:gcc")'}
    tree.write({**config, "BUILD.gn": GN, "sub/BUILD.gn": GN_SUB})
    tree.run(program("gn"), "gen", tree.build)
    asked = Asked(tree)
    assert asked.location("gen/gen.h") == marked(tree.root, "action")
    assert asked.location("m.o") == marked(tree.root, "sources")
    assert asked.location("obj/all.stamp").file == f"{tree.build}/toolchain.ninja"
