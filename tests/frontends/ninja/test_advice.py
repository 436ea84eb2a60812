"""Each piece of advice is followed to the letter. Then the fault is gone, and nothing is harmed."""

import re
from typing import NamedTuple

import pytest

from tests.frontends.ninja.conftest import CONFLICT, INPUT, ORDER, OUTPUT, QUICK_CMAKE, program

FILES = {
    "data": "/* data */\n", "exports": "{ global: *; };\n", "m.c": "int main(void) { return 0; }",
    "blob.c": 'asm(".incbin \\"../data\\"");', "user.c": '#include "gen.h"',
}  # fmt: skip


class Case(NamedTuple):
    kind: str
    advice: str
    text: str
    """With <as it is|as mended>."""
    edited: str = ""
    """A source, an edit to which must then rebuild the step."""


GEN_H = "add_custom_command(OUTPUT gen.h COMMAND cp ../data gen.h DEPENDS data)\n"
GEN_H += "add_custom_target(gen ALL DEPENDS gen.h)\n"
WANT_O = "\nadd_custom_target(t ALL DEPENDS o)"
CMAKE = [
    Case(
        INPUT, "custom command's DEPENDS",
        f"add_custom_command(OUTPUT o COMMAND cp ../data o <|DEPENDS data>){WANT_O}", "data",
    ),
    Case(
        INPUT, "OBJECT_DEPENDS property of the source",
        "add_library(l blob.c)\n<|set_property(SOURCE blob.c PROPERTY OBJECT_DEPENDS "
        "${CMAKE_SOURCE_DIR}/data)>", "data",
    ),
    Case(
        INPUT, "LINK_DEPENDS",
        "add_executable(m m.c)\ntarget_link_options(m PRIVATE -Wl,--version-script=../exports)\n"
        "<|set_property(TARGET m PROPERTY LINK_DEPENDS ${CMAKE_SOURCE_DIR}/exports)>", "exports",
    ),
    Case(
        INPUT, "OBJECT_DEPENDS property of one of the target's sources",
        "add_library(l m.c)\nadd_custom_command(TARGET l POST_BUILD COMMAND cat ../data)\n"
        "<|set_property(SOURCE m.c PROPERTY OBJECT_DEPENDS ${CMAKE_SOURCE_DIR}/data)>", "data",
    ),
    Case(
        ORDER, "add_dependencies()",
        f"{GEN_H}add_library(l user.c)\ninclude_directories(${{CMAKE_BINARY_DIR}})\n"
        "<|add_dependencies(l gen)>",
    ),
    Case(
        ORDER, "custom command's DEPENDS",
        f"{GEN_H}add_custom_command(OUTPUT o COMMAND cp gen.h o <|DEPENDS gen.h>){WANT_O}", "data",
    ),
    Case(
        OUTPUT, "custom command's BYPRODUCTS",
        f"add_custom_command(OUTPUT o COMMAND touch o side <|BYPRODUCTS side>){WANT_O}",
    ),
    Case(
        OUTPUT, "OBJECT_OUTPUTS",
        "add_library(l m.c)\ntarget_compile_options(l PRIVATE -Wa,-a=side)\n"
        "<|set_property(SOURCE m.c PROPERTY OBJECT_OUTPUTS ${CMAKE_BINARY_DIR}/side)\n"
        "set_property(TARGET l PROPERTY ADDITIONAL_CLEAN_FILES side)>",
    ),
    Case(
        OUTPUT, "add_custom_command(TARGET ... POST_BUILD)",
        "add_executable(m m.c)\ntarget_link_options(m PRIVATE -Wl,-Map=side)\n"
        "<|add_custom_command(TARGET m POST_BUILD COMMAND true BYPRODUCTS side)>",
    ),
    Case(
        OUTPUT, "write in the build directory",
        f"add_custom_command(OUTPUT o COMMAND touch o <../data|data BYPRODUCTS data>){WANT_O}",
    ),
    Case(
        CONFLICT, "a name of its own",
        "add_custom_command(OUTPUT p COMMAND touch x COMMAND mv x p)\n"
        "add_custom_command(OUTPUT q COMMAND touch <x|y> COMMAND mv <x|y> q)\n"
        "add_custom_target(t ALL DEPENDS p q)",
    ),
]  # fmt: skip

TARGET = "custom_target(build_by_default: true, output: "
GEN = f"gen = {TARGET}'gen.h', input: 'data', command: ['cp', '@INPUT@', '@OUTPUT@'])\n"
MESON = [
    Case(
        INPUT, "depend_files",
        f"{TARGET}'o', command: ['cp', '../data', 'o']<|, depend_files: 'data'>)", "data",
    ),
    Case(
        INPUT, "link_depends",
        "executable('m', 'm.c', link_args: '-Wl,--version-script=../exports'"
        "<|, link_depends: 'exports'>)", "exports",
    ),
    Case(
        INPUT, "make the source the output of a custom_target()",
        "static_library('l', <'blob.c'|custom_target(output: 'b.c', input: 'blob.c', "
        "command: ['cp', '@INPUT@', '@OUTPUT@'], depend_files: 'data')>)", "data",
    ),
    Case(
        INPUT, "write a custom_target() in its place",
        "static_library('l', <generator(find_program('cp'), output: '@BASENAME@.c', "
        "arguments: ['../data', '@OUTPUT@']).process('m.c')|custom_target(output: 'g.c', "
        "command: ['cp', '@INPUT@', '@OUTPUT@'], input: 'data')>)", "data",
    ),
    Case(ORDER, "to this one's sources", f"{GEN}static_library('l', 'user.c'<|, gen>)"),
    Case(
        ORDER, "custom target's depends",
        f"{GEN}{TARGET}'o', command: ['cp', 'gen.h', 'o']<|, depends: gen>)", "data",
    ),
    Case(
        OUTPUT, "change @OUTPUT@ to @OUTPUT0@",
        f"{TARGET}['o'<|, 'side'>], command: ['sh', '-c', 'touch $0 side', '@OUTPUT<|0>@'])",
    ),
]  # fmt: skip
GENERATORS = {
    "cmake": (
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n",
        [*QUICK_CMAKE, "-B"],
    ),
    "meson": ("meson.build", "project('p', 'c')\n", ["setup"]),
}


@pytest.mark.parametrize(
    ("generator", "case"),
    [*(("cmake", each) for each in CMAKE), *(("meson", each) for each in MESON)],
    ids=lambda each: getattr(each, "advice", each),
)
def test_following_it(tree, generator, case):
    name, start, words = GENERATORS[generator]
    faulty, mended = (
        start + re.sub(r"(?s)<(.*?)\|(.*?)>", side, case.text) for side in (r"\1", r"\2")
    )
    tree.env["CC"] = "gcc"
    tree.write({**FILES, name: faulty})
    tree.run(program(generator), *words, tree.build)
    if case.kind == ORDER:
        tree.ours("gen.h")
    done = tree.ours("-j1")
    assert {kind for kind, *_ in done.findings} == {case.kind}
    assert all(case.advice in each for each in done.advice), done.advice

    tree.edit(name, mended)
    tree.ours("--check")
    assert tree.plain() == []
    if case.edited:
        tree.edit(case.edited, f"{FILES[case.edited]}\n")
        assert tree.ours("--check").ran
    tree.plain("clean")
    assert not (tree.build / "side").exists()
    assert all((tree.root / each).exists() for each in FILES)
    lost_a_race = [output for kind, output, _ in done.findings if kind == ORDER]
    tree.ours("--check", "-j1", *lost_a_race)
