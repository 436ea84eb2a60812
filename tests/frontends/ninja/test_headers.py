"""A compile whose search for headers goes unheard gives the findings that it otherwise would."""

import pytest

from tests.frontends.ninja.conftest import INPUT, ORDER, OUTPUT, QUICK_CMAKE, program

# The gate opens once spawnfs has listed the compiles. The listener's arguments lead to that list.
GATE = """
pid=$$
until spool=$(grep -zo '^/proc/[0-9]*/fd/' /proc/$pid/cmdline); do
  pid=$(cut -d' ' -f4 /proc/$pid/stat)
done
until [ -s "$(find $spool -lname '*/state/compiles-*')" ]; do sleep 0.02; done
"""
LISTS = """
cmake_minimum_required(VERSION 3.20)
project(p C)
include_directories(${CMAKE_BINARY_DIR} system)
add_custom_target(first COMMAND true)
add_custom_target(gate COMMAND sh ../gate)
add_dependencies(gate first)
add_custom_command(OUTPUT %s COMMAND sh ../wait COMMAND touch %s DEPENDS wait)
add_custom_target(gen DEPENDS %s)
add_library(l a.c)
add_dependencies(l gate)
add_library(after EXCLUDE_FROM_ALL b.c)
add_dependencies(after gen)
"""
OBJECT = "CMakeFiles/l.dir/a.c.o"


def configure(tree, source, declared, made):
    tree.write({"gate": GATE, "a.c": source, "b.c": "", "blob": "", "system/config.h": ""})
    tree.write({"wait": "", "CMakeLists.txt": LISTS % (declared, made, declared)})
    tree.run(program("cmake"), *QUICK_CMAKE, "-B", tree.build)


def test_what_it_reads_besides_is_still_heard(tree):
    configure(tree, '#include <config.h>\nasm(".incbin \\"../blob\\"");', "stamp", "stamp")
    assert tree.ours().findings == [(INPUT, OBJECT, "../blob")]


@pytest.mark.parametrize(
    ("name", "declared"), [("gen.h", "gen.h"), ("x.tbl", "x.tbl"), ("gen.h", "s")]
)
@pytest.mark.parametrize("is_in_time", [True, False])
def test_an_unordered_header(tree, views, name, declared, is_in_time):
    configure(tree, f'#include "{name}"', declared, f"{name} {declared}")
    leftover = [(OUTPUT, declared, name)] * (declared != name)
    if is_in_time or leftover:
        tree.ours("gen")
    if not is_in_time:
        (tree.build / name).unlink(missing_ok=True)
    done = tree.ours("l", "gen" if leftover else "l", code=int(not is_in_time))
    assert done.findings == [*leftover, (ORDER, OBJECT, name)]


def test_an_undeclared_header_that_another_of_its_name_stands_in_for(tree, views):
    configure(tree, "#include <config.h>", "stamp", "stamp config.h")
    tree.write({"wait": "until [ -e libl.a ]; do sleep 0.02; done"})
    findings = tree.ours("-j2", "l", "gen").findings
    assert findings == [(OUTPUT, "stamp", "config.h"), (ORDER, OBJECT, "config.h")]
