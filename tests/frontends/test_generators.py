"""Places in generators' own files, with no Ninja. A `# marker` stands on each expected line."""

import codecs
import re
import subprocess

import pytest

from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators import cmake_syntax, meson_syntax
from spawnfs.frontends.generators.calls import UNKNOWN
from spawnfs.frontends.generators.generator import Generator
from spawnfs.frontends.generators.places import Places
from tests.frontends.ninja.conftest import marked, program
from tests.support.project import snapshot

TOP = r"""cmake_minimum_required(VERSION 3.20)
project(p C)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Helpers)
#[==[ ]] Ü
add_custom_command(OUTPUT plain COMMAND touch plain)
]==]
message(VERBOSE [[ ) add_custom_command(OUTPUT plain COMMAND touch plain) ]] "\" ( #")
# add_custom_command(OUTPUT plain COMMAND touch plain)
ADD_CUSTOM_COMMAND (  # plain
  OUTPUT plain COMMAND touch plain)
add_custom_command(OUTPUT plain APPEND COMMAND echo more)
set(out first)
add_custom_command(OUTPUT ${out} COMMAND touch ${out})  # first
set(out second)
add_custom_command(OUTPUT "${CMAKE_BINARY_DIR}/./${out}" COMMAND touch ${out})  # second
set(names a b)
foreach(name IN LISTS names ITEMS c)
  add_custom_command(OUTPUT ${name}.loop COMMAND touch ${name}.loop)  # loop
endforeach()
generate(OUTPUT by_function)
by_macro(by_macro)
name_it(named)
add_custom_command(OUTPUT ${named} COMMAND touch ${named})  # returned

string(TOLOWER X x)
string(TOLOWER Y y)
add_custom_command(OUTPUT ${x}.h COMMAND echo one > ${x}.h)  # one
add_custom_command(OUTPUT ${y}.h COMMAND echo two > ${y}.h)  # two
add_custom_command(OUTPUT ${x}.alike COMMAND touch ${x}.alike)
add_custom_command(OUTPUT ${y}.alike COMMAND touch ${y}.alike)
option(FANCY "" OFF)
if(FANCY)
  add_custom_command(OUTPUT chosen COMMAND touch chosen)
elseif(NOT WIN32)
  add_custom_command(OUTPUT chosen COMMAND touch chosen)  # chosen
endif()
if(x STREQUAL "z" AND (x OR y))
  add_custom_command(OUTPUT either COMMAND cat /dev/null > either)
else()
  add_custom_command(OUTPUT either COMMAND touch either)  # either
endif()
add_custom_command(OUTPUT ran COMMAND tool $<$<BOOL:0>:-v> > ran)  # ran
add_custom_target(all_of_them ALL DEPENDS  # all
  plain first second a.loop c.loop by_function by_macro returned x.h y.h x.alike y.alike chosen
  either ran)
add_custom_target(chore COMMAND echo chore)  # chore

add_executable(tool m.c)  # tool
set_target_properties(tool PROPERTIES OUTPUT_NAME renamed)
add_custom_command(TARGET tool POST_BUILD COMMAND touch left)  # post
add_custom_command(TARGET tool POST_BUILD COMMAND cp left copied)  # copy
set(inherited from_above)
add_subdirectory(sub elsewhere)
"""
HELPERS = """\
function(generate)
  cmake_parse_arguments(ARG "" "OUTPUT" "DEPENDS" ${ARGN})
  add_custom_command(OUTPUT ${ARG_OUTPUT} COMMAND touch ${ARG_OUTPUT})  # function
endfunction()
macro(by_macro output)
  add_custom_command(OUTPUT ${output} COMMAND touch ${output})  # macro
endmacro()
function(name_it variable)
  set(${variable} returned PARENT_SCOPE)
endfunction()
function(never_called output)
  add_custom_command(OUTPUT ${output} COMMAND touch ${output})
  never_called(${output})
endfunction()
"""
SUB = """\
project(inner C)
add_custom_command(OUTPUT plain COMMAND touch plain)  # inner plain
add_custom_command(OUTPUT ${inherited} COMMAND touch ${inherited})  # inherited
add_library(${PROJECT_NAME} ../m.c plain from_above)  # library
add_library(alias ALIAS inner)
"""


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    """Configured for Make, through a link. Its files are as editors on Windows save them."""
    top = tmp_path_factory.mktemp("cmake").resolve() / "a project"
    files = {"CMakeLists.txt": TOP, "cmake/Helpers.cmake": HELPERS, "sub/CMakeLists.txt": SUB}
    for name, text in {**files, "m.c": ""}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode("latin-1"))
    (link := top.with_name("link")).symlink_to(top)
    options = ["-GUnix Makefiles", "-DCMAKE_C_COMPILER_FORCED=1", "-S", link, "-B", link / "build"]
    subprocess.run([program("cmake"), *options], check=True, capture_output=True)
    return top


def recipe(top, output):
    """The output's absolute path, its commands as CMake wrote them, and their target's folder."""
    rule = re.compile(rf"^{re.escape(output)}:.*\n((?:\t.*\n)+)", re.MULTILINE)
    for file in (top / "build").rglob("build.make"):
        if found := rule.search(file.read_text()):
            return [f"{top}/build/{output}"], found[1], str(file.parent)
    raise LookupError(output)


@pytest.mark.parametrize(
    ("output", "marker"),
    [
        *((each, each) for each in ("plain", "first", "second", "returned", "chosen", "either")),
        ("ran", "ran"), ("a.loop", "loop"), ("c.loop", "loop"), ("by_function", "function"),
        ("by_macro", "macro"), ("x.h", "one"), ("y.h", "two"), ("CMakeFiles/chore", "chore"),
        ("CMakeFiles/tool.dir/m.c.o", "tool"), ("renamed", "tool"),
        ("elsewhere/plain", "inner plain"), ("elsewhere/from_above", "inherited"),
        ("elsewhere/libinner.a", "library"),
    ],
)  # fmt: skip
def test_each_rule_of_cmakes_makefiles(top, output, marker):
    outputs, command, target = recipe(top, output)
    for given in (target, ""):
        places = Places(Generator(f"{top}/build"))
        assert places.of(outputs, command, given) == marked(top, marker)


def test_two_calls_that_fit_give_a_vaguer_place_and_nothing_is_written(top):
    before, places = snapshot(top), Places(Generator(f"{top}/build"))
    outputs, command, target = recipe(top, "x.alike")
    assert places.exact(outputs, command, target) is None
    assert places.of(outputs, command, target) == marked(top, "all")
    assert places.of(outputs, command) == Location(f"{top}/CMakeLists.txt", 1)
    assert places.of([f"{top}/build/unheard-of"], "true") is None
    assert snapshot(top) == before


def test_a_post_build_command_is_told_by_the_file_that_only_it_names(top):
    places = Places(Generator(f"{top}/build"))
    for name, marker in {"copied": "copy", "left": "tool", "other": "tool"}.items():
        assert places.of(*recipe(top, "renamed"), f"{top}/build/{name}") == marked(top, marker)


def test_a_directory_that_no_generator_configured(tmp_path):
    assert Places(Generator(str(tmp_path))).of([f"{tmp_path}/a"], "touch a") is None


def test_cmakes_arguments():
    (command,) = cmake_syntax.parse(
        'f(${list} "${list}" [=[${x}]]]=] -DA="b c" ${${name}} $<IF:$<A>,b,c> "\\${x}" $(V)/a)'
    )
    words = cmake_syntax.expand(command.arguments, {"list": "a;b", "name": "list"}.get)
    assert words == ["a", "b", "a;b", "${x}]]", '-DA="b c"', "a", "b", UNKNOWN, "${x}", "\0/a"]


def test_what_mesons_names_may_be():
    text = """names = ['a', 'b']  # executable('no')
        text = '''executable('no')
        '''
        if x
          names += 'c'
        endif
        foreach name : names
          test('t', executable(
            'test-' + name, f(1, 2)))
        endforeach
        other = \\
          executable('@0@.x'.format(y))
        module.executable('no')
    """
    found = [(c.line, c.names) for c in meson_syntax.calls_in(text) if c.function == "executable"]
    assert found == [(8, ["test-a", "test-b", "test-c"]), (12, [f"{UNKNOWN}.x"])]
