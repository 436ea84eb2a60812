"""What CMake, Meson and GN write, for other people's projects and for small ones of our own."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.frontends.ninja.conftest import INPUT, program
from tests.support.host import unavailable


def unpacked(tree, package):
    archives = list(Path(sys.prefix, "share/real-projects").glob(f"{package}_*"))
    if not archives:
        unavailable("run `scripts/system-packages test`, which downloads the projects")
    tree.run("tar", "xf", archives[0], "--strip-components=1")
    return archives[0].name


def both_build(tree, *arguments):
    """From one configured directory. Returns our run, once its bytes are shown to be Ninja's."""
    configured = shutil.copytree(tree.build, tree.root.with_name("configured"), symlinks=True)
    ran, theirs = tree.plain(), tree.contents()
    shutil.rmtree(tree.build)
    configured.rename(tree.build)
    done = tree.ours(*arguments)
    assert (done.ran, tree.contents()) == (ran, theirs)
    assert tree.plain() == []
    return done


def test_libpng(tree):
    version = unpacked(tree, "libpng1.6")
    tree.build, prefix = tree.root.with_name("beside"), tree.root.with_name("prefix")
    options = ["-DPNG_STATIC=OFF", "-DPNG_TESTS=OFF", f"-DCMAKE_INSTALL_PREFIX={prefix}"]
    tree.run(program("cmake"), "-GNinja", "-B", tree.build, *options)
    findings = both_build(tree).findings
    if "1.6.39" in version:
        assert (INPUT, "scripts/sym.out", "../execroot/png.h") in findings
        assert (INPUT, "scripts/intprefix.out", "../execroot/pngpriv.h") in findings
    assert not [each for each in findings if each[1].endswith(".o")]
    tree.run(program("cmake"), "--install", tree.build)
    assert (prefix / "lib/libpng.so").exists()


def test_libfuse(tree):
    unpacked(tree, "fuse3")
    tree.env["CC"] = "gcc"  # Or Meson would take ccache, and the second build compile nothing.
    options = ["--buildtype=plain", "-Dtests=false", "-Dexamples=false", "-Dutils=false"]
    tree.run(program("meson"), "setup", tree.build, *options)
    assert both_build(tree, "--check").findings == []


CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(p C Fortran)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_custom_command(OUTPUT gen.h COMMAND sh ${CMAKE_SOURCE_DIR}/gen.sh ${CMAKE_SOURCE_DIR}/value
  DEPENDS gen.sh DEPFILE gen.dep)
add_executable(c ${sources} gen.h)
target_include_directories(c PRIVATE ${CMAKE_BINARY_DIR})
add_library(m m.f90)
add_executable(f f.f90)
target_link_libraries(f m)
install(TARGETS c)
"""


def test_cmake_with_fortran_modules_a_compiler_cache_and_install(either):
    program("gfortran")
    either.write(
        {
            "CMakeLists.txt": CMAKE, "value": "#define N 0\n",
            "gen.sh": 'cat $1 > gen.h; echo "gen.h: $1" > gen.dep',
            "main.c": '#include "gen.h"\nint main(void) { return N; }',
            "m.f90": "module m\ninteger :: n = 7\nend module\n",
            "f.f90": "program f\nuse m\nprint '(I0)', n\nend program\n",
        }
    )  # fmt: skip
    either.env["CCACHE_DIR"] = str(either.root / ".ccache")
    prefix = either.root.with_name("prefix")
    either.run(
        program("cmake"), "-GNinja", "-B", either.build, f"-DCMAKE_INSTALL_PREFIX={prefix}",
        f"-DCMAKE_C_COMPILER_LAUNCHER={program('ccache')}",
    )  # fmt: skip
    assert either.ours("--check").findings == []
    assert either.run(either.build / "f").stdout == "7\n"
    either.ours("clean")
    assert not (either.build / "c").exists()
    either.edit("more.c", "int more;")
    assert either.ours("install", "--check").findings == []
    assert (prefix / "bin/c").exists()
    counts = dict(map(str.split, either.run("ccache", "--print-stats").stdout.splitlines()))
    assert int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"]) == 1


START = "cmake_minimum_required(VERSION 3.20)\nproject(p {})\n"
QT = """
find_package(Qt5 REQUIRED Widgets)
set(CMAKE_AUTOMOC ON)
set(CMAKE_AUTOUIC ON)
set(CMAKE_AUTORCC ON)
add_library(l SHARED thing.cpp data.qrc)
target_link_libraries(l Qt5::Widgets)
"""


def test_qts_generators(tree):
    tree.write(
        {
            "CMakeLists.txt": START.format("CXX") + QT, "text": "", "base.h": "#include <QObject>",
            "thing.h": '#include "base.h"\nclass Thing : public QObject {\nQ_OBJECT\n};\n',
            "thing.cpp": '#include "thing.h"\n#include "ui_form.h"\n',
            "form.ui": '<ui version="4.0"><class>F</class><widget class="QWidget" name="F"/></ui>',
            "data.qrc": "<RCC><qresource><file>text</file></qresource></RCC>",
        }
    )  # fmt: skip
    tree.run(program("cmake"), "-GNinja", "-B", tree.build)
    tree.ours("--check")
    tree.edit("text", "new")
    assert tree.ours("--check").ran


CARGO = """
foreach(name one two)
  add_custom_target(cargo_${name} ALL BYPRODUCTS ${name}
    COMMAND ${CARGO} build --offline --manifest-path ${CMAKE_SOURCE_DIR}/Cargo.toml
      --target-dir cargo --bin ${name}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different cargo/debug/${name} ${name})
endforeach()
"""


def test_two_cargos_in_one_directory(tree):
    cargo = shutil.which("cargo") or unavailable("needs cargo")
    main = 'fn main() { print!("{}", p::N) }'
    tree.write(
        {
            "CMakeLists.txt": START.format("NONE") + CARGO, "src/lib.rs": "pub const N: u8 = 1;",
            "Cargo.toml": '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/bin/one.rs": main, "src/bin/two.rs": main,
        }
    )  # fmt: skip
    tree.run(cargo, "generate-lockfile", "--offline")
    tree.run(program("cmake"), "-GNinja", "-B", tree.build, f"-DCARGO={cargo}")
    tree.ours("--check")
    tree.edit("src/lib.rs", "pub const N: u8 = 2;")
    tree.ours("--check")
    assert tree.run(tree.build / "two").stdout == "2"


def test_an_external_project(tree):
    outer = "include(ExternalProject)\nExternalProject_Add(e SOURCE_DIR ${CMAKE_SOURCE_DIR}/e "
    outer += "CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_BINARY_DIR}/prefix)"
    inner = "add_library(a a.c)\ninstall(TARGETS a)"
    tree.write({"CMakeLists.txt": START.format("NONE") + outer, "e/a.c": ""})
    tree.write({"e/CMakeLists.txt": START.format("C") + inner})
    tree.run(program("cmake"), "-GNinja", "-B", tree.build)
    tree.ours("--check")
    assert (tree.build / "prefix/lib/liba.a").exists()


GN = """
action("gen") {
  script = "gen.py"
  outputs = ["$root_gen_dir/gen.h"]
  args = rebase_path(outputs, root_build_dir)
}
copy("data") {
  sources = ["data.txt"]
  outputs = ["$root_out_dir/data.txt"]
}
executable("main") {
  sources = ["main.c"]
  deps = [":gen", ":data"]
}
toolchain("gcc") {
  tool("cc") {
    depfile = "{{output}}.d"
    depsformat = "gcc"
    command = "gcc -MMD -MF $depfile -Igen -c {{source}} -o {{output}}"
    outputs = ["{{source_out_dir}}/{{source_name_part}}.o"]
  }
  tool("link") {
    rspfile = "{{output}}.rsp"
    rspfile_content = "{{inputs}}"
    command = "gcc @$rspfile -o {{output}}"
    outputs = ["{{target_output_name}}"]
  }
  tool("stamp") { command = "touch {{output}}" }
  tool("copy") { command = "ln -f {{source}} {{output}}" }
}
"""


def test_gn(tree):
    tree.write(
        {
            ".gn": 'buildconfig = "//config.gn"\nscript_executable = "python3"',
            "config.gn": 'set_default_toolchain("//:gcc")', "BUILD.gn": GN, "data.txt": "",
            "gen.py": "import sys; open(sys.argv[1], 'w').write(open('../../template').read())",
            "template": "", "main.c": '#include "gen.h"\nint main(void) {}',
        }
    )  # fmt: skip
    tree.build = tree.root / "out/Default"
    tree.run(program("gn"), "gen", tree.build)
    done = both_build(tree)
    assert done.findings == [(INPUT, "gen/gen.h", "../../template")]
    assert "the target's inputs" in done.stderr


@pytest.mark.parametrize("is_built", [False, True])
def test_the_lab_takes_a_manifest_and_leaves_its_directory_alone(tree, views, is_built):
    tree.write({"a": "a"})
    tree.edges(
        {
            f"gen: {tree.root}/a": f"cat {tree.root}/a > gen; echo side > side; pwd >> gen",
            "link: gen": "ln -sf gen link",
            "o: link": f"cat link {tree.build}/side > o; test $$PWD = {tree.build}",
            "chore: o": "true",
        }
    )
    if is_built:
        tree.plain()
    stamps = {path: path.lstat().st_ctime_ns for path in tree.root.rglob("*")}
    results, designs = (
        tree.root.with_name("results.json"),
        ["hardlink", "symlink", "local", "fuse-cached"],
    )
    done = tree.project.cli(
        "bench", "build/build.ninja", "--repeats=1", "-d", ",".join(designs[is_built::2]),
        "--json", results, env=tree.env,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    (comparison,) = json.loads(results.read_text())["comparisons"]
    assert {(each["design"], each["spawns"]) for each in comparison["series"]} == {
        (design, 4) for design in designs[is_built::2]
    }
    assert {path: path.lstat().st_ctime_ns for path in tree.root.rglob("*")} == stamps
