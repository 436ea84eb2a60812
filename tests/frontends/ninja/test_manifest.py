"""Our reading of a manifest, against Ninja's own."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawnfs.frontends.ninja.manifest import Manifest
from spawnfs.frontends.watched.depfile_words import depfile_paths
from tests.frontends.ninja.conftest import program

TRICKY = """\
# a comment that ends in a dollar $
a = 1
a = ${a}2$
    3$$
b.c = dot
late = early
command = the file's, for an edge with no bindings $a
rule show
  # an indented comment
  command = echo $in / $out / $a ${b.c}$:$ $own $late $description$$
  description = d$own

build $
    plain: show
build ./x//y/../é$ f$:g it's | implicit : show $
    i$a $own|hidden||order |@ plain
  own = ${a}-$own
  a = shadow
build 123$$- ishadow hidden order: phony
subninja sub.ninja
include inc.ninja
build build_ rule: show
  own =
late = late
"""
SUB = "a = sub\nrule show\n  command = inner $a $late $out\nbuild sub: show\nsubninja deep.ninja\n"


def agree(directory, files):
    for name, text in files.items():
        (directory / name).write_bytes(os.fsencode(text))
    edges = [edge for edge in Manifest(str(directory), "build.ninja").edges if not edge.is_phony]
    targets = [f"./{edge.outputs[0]}" for edge in edges]
    listed = subprocess.check_output([program("ninja"), "-t", "commands", *targets], cwd=directory)
    ours = sorted(edge.get("command") for edge in edges)
    assert ours == sorted(os.fsdecode(listed).split("\n")[:-1])
    return edges


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_scopes_escapes_and_line_endings(tmp_path, newline):
    files = {
        "build.ninja": TRICKY, "sub.ninja": SUB, "deep.ninja": "build deep\udcff: show\n",
        "inc.ninja": "a = included\n",
    }  # fmt: skip
    edges = agree(tmp_path, {name: text.replace("\n", newline) for name, text in files.items()})
    assert len(edges) == 5
    (edge,) = (each for each in edges if "implicit" in each.outputs)
    assert (edge.outputs, edge.order_only) == (["x/é f:g", "it's", "implicit"], ["order"])
    assert edge.inputs == ["ishadow", "123$-", "hidden"]


PIECES = st.sampled_from([*"ab./'\"\\=#@~*é-", "$ ", "$:", "$$", "${v}", "$v.", "$\n  x", "../"])
WORDS = st.lists(PIECES, max_size=6).map(lambda pieces: "".join(["n", *pieces, "n"]))


@settings(max_examples=40)
@given(WORDS, st.lists(WORDS, max_size=3), WORDS)
def test_any_names(tmp_path_factory, value, inputs, own):
    text = f"v = {value}\nrule r\n  command = $in $v $out $w\n"
    text += f"build out: r {' '.join(inputs)}\n  w = {own}\n"
    agree(tmp_path_factory.mktemp("names"), {"build.ninja": text})


def test_depfiles():
    text = "o.o: a\\ b.h \\\n c\\#.h d$$.h\te\\:f.h\n\na\\ b.h:\nx : y\n"
    assert depfile_paths(text) == [
        "o.o",
        "a b.h",
        "c#.h",
        "d$.h",
        "e:f.h",
        "a b.h",
        "x",
        "y",
    ]
