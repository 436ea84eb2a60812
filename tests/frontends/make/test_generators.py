"""The Makefiles that CMake and autotools write, and projects that nobody here wrote."""

import pytest

from spawnfs.bench.programs import SOURCE_ARCHIVES
from tests.frontends.ninja.conftest import CONFLICT, INPUT, ORDER, OUTPUT, program
from tests.support.host import unavailable

pytestmark = pytest.mark.slow
CMAKE = """cmake_minimum_required(VERSION 3.20)
project(p C)
add_custom_command(OUTPUT gen.h second.h BYPRODUCTS log COMMAND touch gen.h second.h log)
add_custom_target(headers ALL DEPENDS gen.h)
add_subdirectory(lib)
add_executable(app app.c)
target_link_libraries(app shared)
add_dependencies(app headers)
add_custom_command(OUTPUT copy
  COMMAND cp ${CMAKE_SOURCE_DIR}/secret copy COMMAND touch stray)
add_custom_target(one ALL DEPENDS copy)
add_custom_target(two ALL DEPENDS copy)
add_library(raced STATIC raced.c)
include_directories(${CMAKE_BINARY_DIR})
"""


def unpacked(tree, package):
    archive = next(SOURCE_ARCHIVES.glob(f"{package}_*"), None)
    tree.run("tar", "xf", archive or unavailable(f"needs {package}"), "--strip-components=1")


def test_cmakes_makefiles(tree):
    tree.build = tree.root / "build"
    tree.write(
        {
            "CMakeLists.txt": CMAKE, "secret": "", "a.h": "", "lib/a.c": '#include "../a.h"\n',
            "lib/CMakeLists.txt": "add_library(shared SHARED a.c)\n"
            "set_target_properties(shared PROPERTIES VERSION 1.2 SOVERSION 1)",
            "app.c": '#include "a.h"\n#include "second.h"\nint main(void) { return 0; }',
            "raced.c": '#include "gen.h"\n',
        }
    )  # fmt: skip
    tree.run(program("cmake"), "-Bbuild", "-DCMAKE_C_COMPILER_FORCED=1")
    raced = "CMakeFiles/raced.dir/raced.c.o"
    for done in (tree.ours(), tree.ours()):
        assert list(zip(done.findings, done.places, strict=True)) == [
            ((CONFLICT, "copy", "copy"), "CMakeLists.txt:9"),
            ((INPUT, "copy", "../secret"), "CMakeLists.txt:9"),
            ((OUTPUT, "copy", "stray"), "CMakeLists.txt:9"),
            ((ORDER, raced, "gen.h"), "CMakeLists.txt:13"),
        ]
        assert done.unchecked == {}
    assert "DEPENDS" in done.advice[1] and "add_dependencies" in done.advice[3]


def test_bzip2_lacks_its_headers(tree):
    unpacked(tree, "bzip2")
    arguments = ("-j2", "CFLAGS=-O0", "libbz2.a", "--baseline", tree.root / "known")
    done = tree.ours(*arguments[:3], "--write_baseline", arguments[-1])
    assert {path for _, _, path in done.findings} == {"bzlib.h", "bzlib_private.h", "words0"}
    assert len(done.findings) == 15
    tree.edit("bzlib.h", tree.read("bzlib.h"))
    assert "is up to date" in tree.plain("libbz2.a").stdout
    tree.ours(*arguments, "--check")
    tree.edit("huffman.c", tree.read("huffman.c") + '#include "new.h"\n')
    tree.write({"new.h": ""})
    assert "huffman.o reads new.h" in tree.ours(*arguments, "--check", code=1).stderr


def test_lua_is_sound(tree):
    unpacked(tree, "lua5.4")
    done = tree.ours("--check", "-j2", "MYCFLAGS=-O0")
    assert "no findings in 40 commands" in done.stderr


def test_libpngs_automake_and_libtool(tree):
    unpacked(tree, "libpng1.6")
    (build := tree.root / "build").mkdir()
    tree.build = build
    tree.run("../configure", "CFLAGS=-O0", "--disable-static", cwd=build)
    done = tree.ours("-j2", "pngtest")
    assert done.unchecked == {}
    found = {(kind, path) for kind, _, path in done.findings}
    assert found - {(INPUT, "config.h")} == {(INPUT, "../scripts/dfn.awk")}
    assert {place.partition(":")[0] for place in done.places} == {"Makefile.am"}
