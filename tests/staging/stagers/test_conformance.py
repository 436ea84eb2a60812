"""What every stager must do, on real mounts and in real sandboxes."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile

import pytest

import spawnfs
from spawnfs import Batch, Spawn
from spawnfs.staging.removal import remove
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.host import unavailable
from tests.support.project import Project, sh, snapshot

pytestmark = pytest.mark.user

ODD_NAMES = ["a b", "a,b", "a:b", "a\nb", 'q"\\(', "日本語", "-rf", "\udcff\udcfe", "n" * 255]


@pytest.fixture(scope="module")
def mfusepy_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("mfusepy").resolve()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPAWNFS_FUSE_BINDING", "mfusepy")
        spawnfs.start_daemon(home=home)
    yield home
    spawnfs.stop_daemon(home=home)


@pytest.fixture(params=[*STAGERS, "mfusepy"])
def p(request, project):
    stager = request.param
    if stager == "mfusepy":
        stager, project = "fuse", Project(project.root, request.getfixturevalue("mfusepy_home"))
    if STAGERS[stager].needs_linux and sys.platform != "linux":
        pytest.skip("needs Linux")
    project.stager = STAGERS[stager]
    return project.using(stager)


@pytest.fixture(params=["sandboxed", "processwrapper-sandbox"])
def in_each_backend(request, p):
    """One mounts, and the other can only look afterwards."""
    return p.using(p.stager.name, request.param)


@pytest.fixture
def elsewhere(tmp_path):
    """A directory on another filesystem than the execroot."""
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second filesystem at /dev/shm")
    path = tempfile.mkdtemp(dir="/dev/shm")
    yield path
    remove(path)


def files_in(p, inputs, **options):
    return p.output(sh("find . ! -type d | LC_ALL=C sort", inputs=inputs), **options).split()


def test_every_input_kind(p):
    p.write({"src/a.c": "A", "real": "R", "t/x": "X", "t/deep/y": "Y", "hidden": "H", "s/h": "S"})
    (p.root / "alias").symlink_to("real")
    (p.root / "t/link").symlink_to("x")
    (p.root / "t/void").mkdir()
    inputs = {
        "src/a.c": "src/a.c",
        "followed": {"file": "alias", "digest": "d"},
        "tree": {"tree": "t"},
        "lib/z.so": {"symlink": "../src/a.c"},
        "pkg/empty": {"empty": True},
        "tool": {"content": "#!/bin/sh\necho ran\n", "executable": True},
    }
    script = """cat src/a.c followed tree/x tree/deep/y lib/z.so pkg/empty set/h; ./tool
        readlink tree/link; readlink lib/z.so; test -d tree/void; LC_ALL=C ls"""
    batch = Batch([sh(script, inputs=inputs, input_sets=["s"])], {"s": {"set": {"tree": "s"}}})
    expected = "ARXYASran x ../src/a.c followed lib pkg set src tool tree"
    assert p.output(batch).split() == expected.split()


def test_a_list_maps_files_and_trees_to_themselves(p):
    p.write({"d/a": "", "d/b": "", "f": "", "g": ""})
    assert files_in(p, ["d", "f"]) == ["./d/a", "./d/b", "./f"]
    assert files_in(p, ["."]) == ["./d/a", "./d/b", "./f", "./g"]


def test_a_directory_and_a_file_inside_it_merge(p):
    p.write({"d/a": "a", "d/sub/b": "b", "extra": "e"})
    assert files_in(p, ["d/sub/b", "d"]) == ["./d/a", "./d/sub/b"]
    inputs = {"d": {"tree": "d"}, "d/sub/c": "extra", "d/a": "extra"}
    assert p.output(sh("cat d/a d/sub/b d/sub/c", inputs=inputs)) == "ebe"


def test_inputs_keep_mtime_and_execute_bit(p):
    p.write({"x": "#!/bin/sh\necho x\n", "plain": "same", "twin": "same"})
    (p.root / "x").chmod(0o755)
    os.utime(p.root / "plain", (1e9, 1e9))
    script = "./x; test ! -x plain; date -r plain +%s; test ! plain -ef twin"
    assert p.output(sh(script, inputs=["x", "plain", "twin"])) == "x\n1000000000\n"
    assert p.output(sh("test -x f", inputs={"f": {"file": "plain", "executable": True}})) == ""
    assert stat.S_IMODE((p.root / "plain").stat().st_mode) & 0o111 == 0


def test_virtual_inputs_are_files_with_one_link(p):
    if not p.stager.audits and not p.stager.name.startswith("copy"):
        pytest.skip("a link shows its source's attributes")
    p.write({"a": "text"})
    os.link(p.root / "a", p.root / "b")
    mode, links = p.output(sh("ls -l a", inputs=["a"])).split()[:2]
    assert (mode[:10], links) == ("-rw-r--r--", "1")


def test_large_files_arrive_whole(p):
    data = os.urandom(3_000_001)
    p.write({"big": data})
    p.output(sh("cat big > copy", inputs=["big"], outputs=["copy"]))
    assert (p.root / "copy").read_bytes() == data


def test_only_declared_outputs_land(p):
    script = "echo 1 > o/f; mkdir d/s; echo 2 > d/s/g; ln -s s/g d/l; echo 3 > w/x; echo 4 > junk"
    result = p.one(sh(script, outputs=["o/f"], output_dirs=["d"], writable_dirs=["w"]))
    assert (result.status, result.outputs) == ("ok", ["o/f", "d"])
    assert snapshot(p.root) == {
        "o": None,
        "o/f": (b"1\n", False),
        "d": None,
        "d/s": None,
        "d/s/g": (b"2\n", False),
        "d/l": ("link", "s/g"),
    }


def test_outputs_replace_earlier_ones_of_any_kind(p):
    p.output(sh("echo 1 > a; echo 1 > d/old", outputs=["a"], output_dirs=["d"]))
    p.output(sh("echo 2 > d/new", output_dirs=["d"]))
    assert os.listdir(p.root / "d") == ["new"]
    p.output(sh("echo 3 > d; echo 3 > a/f", outputs=["d"], output_dirs=["a"]))
    assert snapshot(p.root) == {"d": (b"3\n", False), "a": None, "a/f": (b"3\n", False)}


def test_outputs_land_after_a_failure_and_a_missing_one_is_a_failure(p):
    failed = p.one(sh("echo log > log; exit 3", outputs=["log", "never"]))
    assert (failed.status, failed.exit_code, failed.outputs) == ("failed", 3, ["log"])
    missing = p.one(sh("true", outputs=["log"]))
    assert (missing.status, missing.exit_code) == ("failed", 1)
    assert "'log'" in missing.error
    assert p.read("log") == "log\n"


def test_an_old_output_inside_a_tree_input_is_neither_seen_nor_written(p):
    p.write({"src/a": "a", "src/gen": "old"})
    os.link(p.root / "src/gen", p.root / "witness")
    spawn = sh("test ! -e src/gen; cat src/a >> src/gen", inputs=["src"], outputs=["src/gen"])
    p.output(spawn)
    assert (p.read("src/gen"), p.read("witness")) == ("a", "old")


def test_an_input_inside_an_output_directory_is_collected_as_a_file(p):
    p.write({"seed": "s", "gone": "g"})
    inputs = {"d/kept": "seed", "d/gone": "gone"}
    p.output(sh("rm -f d/gone; echo n > d/new", inputs=inputs, output_dirs=["d"]))
    assert snapshot(p.root / "d") == {"kept": (b"s", False), "new": (b"n\n", False)}


def test_a_command_may_delete_replace_and_move_its_inputs(p):
    p.write({"a": "a", "b": "b", "c": "c", "t/x": "x", "t/s/y": "y", "u/z": "z"})
    before = snapshot(p.root)
    script = """rm -f a; test ! -e a; echo new > n; mv -f n b; cat b; mv c moved; test ! -e c
        rm -rf t; mkdir t; ls t; mv u v; cat v/z; cp -PRp v out"""
    inputs = ["a", "b", "c", "t", "u"]
    assert p.output(sh(script, inputs=inputs, outputs=["moved", "out"])) == "new\nz"
    outputs = {"moved": (b"c", False), "out": None, "out/z": (b"z", False)}
    assert snapshot(p.root) == before | outputs
    assert (p.root / "moved").stat().st_nlink == 1
    assert p.output(sh("cat a b c t/x t/s/y u/z", inputs=inputs)) == "abcxyz"


@pytest.mark.parametrize("backend", ["sandboxed", "processwrapper-sandbox"])
@pytest.mark.parametrize("attack", ["echo x >> f", ": > f", "chmod 666 f && echo x > f"])
def test_writing_to_an_input_is_refused_private_or_named(p, attack, backend):
    p.write({"f": "source"})
    before = (p.root / "f").stat()
    result = p.one(sh(f"({attack}) || true", inputs=["f"]), spawn_strategy=[backend])
    chmods = result.strategy == "landlock-sandbox" and "chmod" in attack
    unguarded = (backend == "processwrapper-sandbox" or chmods) and not p.stager.real_files
    if unguarded or p.stager.name == "hardlink":
        assert result.status == "error"
        assert "input 'f'" in result.error
    else:
        assert (p.read("f"), (p.root / "f").stat().st_mode) == ("source", before.st_mode)
        assert p.output(sh("cat f", inputs=["f"])) == "source"


def test_a_file_declared_empty_after_it_had_a_source(p):
    p.write({"p/__init__.py": "text"})
    assert p.output(sh("cat p/__init__.py", inputs=["p/__init__.py"])) == "text"
    assert p.output(sh("cat p/__init__.py", inputs={"p/__init__.py": {"empty": True}})) == ""
    assert p.read("p/__init__.py") == "text"


def test_a_directory_becomes_a_file_and_back(p):
    p.write({"f": "f"})
    for inputs in ({"x/y": "f"}, {"x": "f"}, {"x/y": "f"}, {"x": {"symlink": "."}}, {"x/y": "f"}):
        assert files_in(p, inputs) == [f"./{name}" for name in inputs]


def test_what_a_command_leaves_never_reaches_the_next(p):
    p.write({"d/f": "f", "precious/keep": "k"})
    (p.root / "precious").chmod(0o500)
    litter = f"""mkdir -p locked/in; echo x > locked/in/x; ln -s '{p.root}/precious' locked/link
        chmod 0 locked/in locked; echo x > d/junk; rm -f inline; echo changed > inline; chmod 0 d"""
    inputs = {"d/f": "d/f", "inline": {"content": "i"}}
    check = sh("find . ! -type d | LC_ALL=C sort; cat inline", inputs=inputs)
    first, second = p.run([sh(litter, inputs=inputs), check], jobs=1)
    assert (first.status, second.stdout) == ("ok", b"./d/f\n./inline\ni")
    assert stat.S_IMODE((p.root / "precious").stat().st_mode) == 0o500
    assert p.read("precious/keep") == "k"
    assert p.leftovers() == []


@pytest.mark.parametrize("across", [False, True])
def test_read_only_outputs_keep_their_modes_and_times(p, across, request):
    options = {"sandbox_base": request.getfixturevalue("elsewhere")} if across else {}
    script = """mkdir d/s; echo 1 > d/s/f; ln -s s/f d/l; chmod 500 d/s/f
        TZ=UTC touch -t 200109090146.40 d/s/f; chmod 555 d/s d"""
    if across and p.stager.needs_overlay:
        trial = p.cli(
            "run", "--stager=fuse-cached", "--sandbox_base", *options.values(), "--", "true"
        )
        if trial.returncode:
            pytest.skip("this kernel's tmpfs cannot hold an overlay's upper directory")
    for _ in range(2):
        p.output(sh(script, output_dirs=["d"]), **options)
    modes = [stat.S_IMODE((p.root / name).stat().st_mode) for name in ("d", "d/s", "d/s/f")]
    assert modes == [0o555, 0o555, 0o500]
    assert (p.root / "d/s/f").stat().st_mtime == 1e9
    assert os.readlink(p.root / "d/l") == "s/f"
    assert os.listdir(p.root) == ["d"]
    if across:
        assert not [
            n for _, names, _ in os.walk(options["sandbox_base"]) for n in names if "run-" in n
        ]


@pytest.mark.parametrize("debug", [False, True])
def test_an_absolute_link_into_the_sandbox_is_made_to_last(p, debug):
    script = 'echo x > d/f; mkdir d/s; ln -s "$(pwd -P)/d/f" d/s/l; ln -s /etc/hosts d/host'
    p.output(sh(script, output_dirs=["d"]), sandbox_debug=debug)
    assert os.readlink(p.root / "d/s/l") == "../f"
    assert os.readlink(p.root / "d/host") == "/etc/hosts"


def test_a_planted_link_never_leads_collection_outside(p, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "f").write_text("mine")
    result = p.one(sh(f"rmdir o; ln -s '{outside}' o", outputs=["o/f"]))
    assert (result.status, result.outputs) == ("failed", [])
    p.output(sh(f"ln -s '{outside}' o", outputs=["o"]))
    with pytest.raises(spawnfs.SpawnfsError, match="leads it out of the execroot"):
        p.one(sh("echo theirs > o/f", outputs=["o/f"]))
    assert snapshot(outside) == {"f": (b"mine", False)}


def test_a_link_whose_target_is_undeclared_dangles(p):
    p.write({"tärget": "secret"})
    script = "readlink l; cat l 2>&1 || true; ls -ln l"
    target, error, listing = p.output(sh(script, inputs={"l": {"symlink": "tärget"}})).splitlines()
    assert target == "tärget"
    assert "No such file" in error
    assert listing.split()[4] == str(len("tärget".encode()))


def test_resolving_an_input_escapes_only_a_forest(p):
    p.write({"d/a": "", "d/undeclared": ""})
    names = p.output(sh('ls "$(dirname "$(realpath d/a)")"', inputs=["d/a"])).split()
    assert names == (["a"] if p.stager.real_files else ["a", "undeclared"])


def test_node_cannot_import_an_undeclared_sibling_of_a_real_file(p):
    node = shutil.which("node") or unavailable("node is not installed")
    p.write({"a.mjs": 'import "./b.mjs";', "b.mjs": ""})
    result = p.one(Spawn([node, "a.mjs"], inputs=["a.mjs"]))
    assert (b"ERR_MODULE_NOT_FOUND" in result.stderr) == p.stager.real_files
    assert (result.status == "failed") == p.stager.real_files


def test_odd_names_survive(p):
    names = ODD_NAMES if sys.platform == "linux" else ODD_NAMES[:-2]
    p.write({f"in/{name}": os.fsencode(name) for name in names})
    inputs = {"in": {"tree": "in"}} | {f"{name}/{name}": f"in/{name}" for name in names}
    script = 'for name; do cat "in/$name" "./$name/$name" > "out/$name"; done; ls in > /dev/null'
    outputs = [f"out/{name}" for name in names]
    p.output(Spawn(["sh", "-ec", script, "sh", *names], inputs=inputs, outputs=outputs))
    assert snapshot(p.root / "out") == {name: (os.fsencode(name) * 2, False) for name in names}


def test_a_missing_backing_file_is_an_error_that_names_it(p):
    p.write({"out": "earlier"})
    for source in ("absent", {"tree": "absent"}):
        result = p.one(
            sh("cat in in/x || true; echo new > out", inputs={"in": source}, outputs=["out"])
        )
        assert result.status == "error"
        assert "'in'" in result.error
        assert f"{p.root}/absent" in result.error
    assert p.read("out") == "earlier"


def test_spawns_run_after_those_whose_outputs_they_read(p):
    spawns = [
        sh("cat gen/b set/d/c > final", inputs=["gen/b"], input_sets=["s"], outputs=["final"]),
        sh("cat renamed/a > gen/b", inputs={"renamed": {"tree": "one"}}, outputs=["gen/b"]),
        sh("cat a > d/c", inputs={"a": "one/a"}, output_dirs=["d"]),
        sh("cat src > one/a", inputs=["src"], outputs=["one/a"]),
    ]
    for text in ("1", "2"):
        p.write({"src": text})
        results = p.run(Batch(spawns, {"s": {"set/d/c": "d/c"}}), jobs=4)
        assert [result.status for result in results] == ["ok"] * 4
        assert p.read("final") == text * 2


def test_concurrent_spawns_never_see_each_other(p, tmp_path):
    meeting = tmp_path / "meeting"
    meeting.mkdir()
    p.write({f"src{n}": str(n) for n in range(4)})
    script = f"""cat in > made$(cat in); touch '{meeting}/'$(cat in)
        until [ $(ls '{meeting}' | wc -l) = 4 ]; do sleep 0.01; done; cat in; LC_ALL=C ls"""
    spawns = [sh(script, inputs={"in": f"src{n}", f"own{n}": "src0"}, timeout=60) for n in range(4)]
    results = p.run(spawns, jobs=4, sandbox_writable_path=[str(meeting)])
    assert [r.stdout.decode() for r in results] == [f"{n}in\nmade{n}\nown{n}\n" for n in range(4)]


def test_the_sandbox_base_may_be_reached_through_a_link(p, tmp_path):
    (tmp_path / "real base,a:b").mkdir()
    (tmp_path / "link").symlink_to("real base,a:b")
    p.output(sh("echo x > out", outputs=["out"]), sandbox_base=str(tmp_path / "link"))
    assert p.read("out") == "x\n"
    assert os.listdir(tmp_path / "real base,a:b") == [f"spawnfs-{os.geteuid()}"]


def test_sandbox_debug_keeps_the_sandbox_and_offers_a_shell(p):
    p.write({"in": "input "})
    spawn = {"argv": ["sh", "-c", "printf left > junk; echo o > out; exit 1"], "inputs": ["in"]}
    spawn |= {"outputs": ["out"], "env": {"MARK": " env", "PATH": "/usr/bin:/bin"}}
    done = p.cli("run", "--stager", p.stager.name, "--sandbox_debug", "--json", "-", stdin=spawn)
    shell = json.loads(done.stdout)["debug_shell"]
    assert shell in done.stderr
    assert p.read("out") == "o\n"
    inside = subprocess.run(
        shell, shell=True, input='cat in junk out; printf "$MARK"', capture_output=True, text=True
    )
    assert (inside.stdout, inside.stderr) == ("input lefto\n env", "")


READ_ONLY_FILES = {"a/ro/f": "F", "a/ro/d/g": "G", "a/beside": "B"}
READ_ONLY_INPUTS = {"a": "a", "a/ro/inline": {"content": "I"}, "a/ro/up": {"symlink": "../beside"}}


def test_read_only_dirs_show_the_same_and_leave_the_rest_writable(in_each_backend):
    p = in_each_backend
    p.write(READ_ONLY_FILES)
    read = "cd a/ro; cat f d/g inline up ../beside; ls; cd ../.."
    write = "cp a/ro/f a/copy; rm -f a/beside; mv a/copy a/out"
    spawns = [
        sh(read, inputs=READ_ONLY_INPUTS, read_only_dirs=["."]),
        sh(read, inputs=READ_ONLY_INPUTS, read_only_dirs=["a/ro/d", "./a/"]),
        sh(f"{read}; {write}", inputs=READ_ONLY_INPUTS, read_only_dirs=["a/ro"], outputs=["a/out"]),
        sh(f"{read}; rm -rf a/ro; mkdir a/ro", inputs=READ_ONLY_INPUTS),
    ]
    results = p.run(spawns, jobs=1)
    assert {(r.status, r.stdout) for r in results} == {("ok", b"FGIBBd\nf\ninline\nup\n")}
    assert p.read("a/out") == "F"


def test_a_write_in_read_only_dirs_is_refused_or_fails_the_spawn(in_each_backend):
    p = in_each_backend
    p.write(READ_ONLY_FILES)
    writes = [
        "echo > a/ro/new", "echo > a/ro/d/new; rm a/ro/d/new", "mkdir a/ro/d/new", "rm -f a/ro/d/g",
        "mv a/ro/f moved", "mv -f a/beside a/ro/f", "chmod 700 a/ro/d", "rm -rf a/ro",
        "chmod u+w a/ro/inline; printf J > a/ro/inline", "mv a b; mkdir -p a/ro",
    ]  # fmt: skip
    inputs = {**{name: name for name in READ_ONLY_FILES}, "a/ro/inline": {"content": "I"}}
    spawns = [sh(write, id=write, inputs=inputs, read_only_dirs=["a/ro"]) for write in writes]
    spawns += [sh(w, inputs=inputs, read_only_dirs=["."]) for w in ("echo > new", "rm -f a/beside")]
    # The last finds whatever the others were given as new.
    spawns.append(sh("cat a/beside a/ro/f a/ro/d/* a/ro/inline; ls a/ro", inputs=inputs))
    before = snapshot(p.root)
    *results, last = p.run(spawns, keep_going=True, jobs=1)
    for result in results:
        refused = result.status == "failed" and result.stderr
        assert refused or "'read_only_dirs' forbids" in (result.error or ""), result
    assert last.stdout == b"BFGId\nf\ninline\n"
    assert snapshot(p.root) == before


def test_read_only_dirs_must_be_directories_of_the_view(p):
    p.write(READ_ONLY_FILES)
    (p.root / "a/link").symlink_to("ro")
    why = {
        "a/ro/f": "'a/ro/f' is a file",
        "a/link/d": "'a/link' is a link",
        "a/typo": "'a/typo' is not among the inputs",
    }
    results = p.run([sh("true", inputs=["a"], read_only_dirs=[d]) for d in why], keep_going=True)
    assert [result.error for result in results] == [
        f"'read_only_dirs': {path!r} must be a directory, but {cause}"
        for path, cause in why.items()
    ]
