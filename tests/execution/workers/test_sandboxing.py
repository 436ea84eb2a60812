"""Under --worker_sandboxing, a request sees its own inputs and nothing of any other's."""

import dataclasses
import json

import pytest

from tests.execution.workers.spawns import MULTIPLEX, meeting, pid, request, said

KINDS = pytest.mark.parametrize("supports", [["workers"], MULTIPLEX], ids=["serial", "multiplex"])
LISTING = "find . ! -type d | sort | xargs"


def sandboxed(project, stager, backend="linux-sandbox"):
    project.needs(stager, backend)
    project.defaults = {
        "stager": stager,
        "worker_sandboxing": True,
        "spawn_strategy": ["worker", backend],
        "jobs": 1,
    }


@pytest.mark.user
@KINDS
@pytest.mark.parametrize(
    ("stager", "backend"),
    [
        *((name, "linux-sandbox") for name in ("fuse", "symlink-reuse", "symlink", "copy")),
        *((name, "processwrapper-sandbox") for name in ("fuse", "hardlink")),
        *((name, "landlock-sandbox") for name in ("fuse", "copy-reuse")),
    ],
)
def test_nothing_of_the_last_request_can_be_read(project, supports, stager, backend):
    sandboxed(project, stager, backend)
    project.write({"a": "A", "d/a": "DA", "d/b": "DB", "one": "1", "two": "2", "undeclared": "U"})
    first = request(
        "! cat d/b x/y 2>/dev/null; cat a d/a same x > o/first; echo > litter; echo > d/litter; "
        "mkdir -p locked/in; chmod 0 locked",
        *supports,
        inputs={"a": "a", "d/a": "d/a", "same": "one", "x": "one"},
        outputs=["o/first"],
    )
    second = request(
        "for p in a d/a o/first litter d/litter locked undeclared; do "
        f"if test -e $p || cat $p 2>/dev/null; then echo sees $p; fi; done; {LISTING}; "
        "cat d/b same x/y > o/second",
        *supports,
        inputs={"d/b": "d/b", "same": "two", "x/y": "two"},
        outputs=["o/second"],
    )
    results = project.run([first, second]) + project.run([first]) + project.run([second])
    seen = "./d/b ./flags ./same ./tool.py ./x/y\n"
    assert list(map(said, results)) == ["", seen, "", seen]
    assert (project.read("o/first"), project.read("o/second")) == ("ADA11", "DB22")
    assert {(pid(result), result.stager) for result in results} == {(pid(results[0]), stager)}
    assert not (project.root / "litter").exists()


@KINDS
def test_inputs_are_real_files_and_the_host_is_read_only(project, supports, room):
    project.needs("fuse", "linux-sandbox").write({"d/a": "A", "d/undeclared": ""})
    script = (
        "stat -c %F d/a; ls $(dirname $(realpath d/a)); "
        f"if (echo > {project.root}/d/a) 2>/dev/null; then echo wrote; fi; ln -s $PWD/d/a o/link"
    )
    spawn = request(script, *supports, inputs=["d/a"], outputs=["o/link"])
    result = project.one(spawn, worker_sandboxing=True)
    assert (said(result), result.stager) == ("regular file\na\n", "fuse")
    assert str((project.root / "o/link").readlink()) == "../d/a"


def test_the_network_policy_is_part_of_the_key(project):
    sandboxed(project, "fuse")
    script = "readlink /proc/self/ns/net"
    allowed, blocked = project.run([request(script), request(script, require=["block-network"])])
    assert pid(allowed) != pid(blocked) and said(allowed) != said(blocked)


@pytest.mark.parametrize("stager", ["fuse", "symlink-reuse"])
def test_two_workers_of_one_mnemonic_have_separate_roots(project, stager, room):
    sandboxed(project, stager)
    project.write({"a": "A", "b": "B"})
    spawns = [
        request(
            f"cat {name} > {name}.out; {meeting(room, name, 2)}; {LISTING}",
            inputs=[name],
            outputs=[f"{name}.out"],
        )
        for name in "ab"
    ]
    results = project.run(spawns, jobs=2, sandbox_writable_path=[str(room)])
    assert list(map(said, results)) == [f"./{n} ./{n}.out ./flags ./tool.py\n" for n in "ab"]
    assert pid(results[0]) != pid(results[1])


@pytest.mark.parametrize("protocol", ["proto", "json"])
def test_multiplex_requests_overlap_in_views_of_their_own(project, protocol, room):
    sandboxed(project, "fuse")
    options = {"jobs": 10, "sandbox_writable_path": [str(room)]}
    spawns = [
        request(
            f'{meeting(room, n, 8)}; cat in > out{n}; printf %s "$REQUEST"',
            *MULTIPLEX,
            protocol=protocol,
            inputs={"in": {"content": f"secret {n}"}},
            outputs=[f"out{n}"],
        )
        for n in range(10)
    ]
    results = project.run(spawns, **options)
    sent = [json.loads(said(result)) for result in results]
    assert [project.read(f"out{n}") for n in range(10)] == [f"secret {n}" for n in range(10)]
    assert sorted(each["requestId"] for each in sent) == list(range(1, 11))
    assert len({each["sandboxDir"] for each in sent}) == 8
    look = "cd /proc/$WORKER/cwd; find -L . -type f | sed 's/[0-9]/N/' | sort | xargs"
    last = project.one(request(look, *MULTIPLEX, protocol=protocol), **options)
    assert said(last) == "./__sandbox/N/flags ./__sandbox/N/tool.py ./tool.py\n"
    assert {pid(result) for result in results} == {pid(last)}


def test_multiplexing_without_sandbox_dir_support_is_serial(project):
    sandboxed(project, "fuse")
    sent = json.loads(said(project.one(request('printf %s "$REQUEST"', "multiplex-workers"))))
    assert (sent["requestId"], sent["sandboxDir"]) == (0, "")


@KINDS
def test_links_to_a_new_place_under_tmp_still_resolve(project, supports, room):
    sandboxed(project, "symlink-reuse")
    (room / "far").write_text("far")
    far = request("cat far", *supports, inputs={"far": str(room / "far")})
    near = request(":", *supports)
    results = project.run([near, far, near, far])
    assert list(map(said, results)) == ["", "far", "", "far"]
    assert len(set(map(pid, results[1:]))) == 1


def test_without_fuse_or_bubblewrap_the_view_is_of_copies(project):
    spawn = request("cat tool.py > o", outputs=["o"])
    document = {
        name: getattr(spawn, name) for name in ("argv", "inputs", "outputs", "requirements")
    }
    done = project.cli(
        "run", "--worker_sandboxing", "--json", "-", stdin=document, env={"PATH": "/nonexistent"}
    )
    assert json.loads(done.stdout)["stager"] == "copy-reuse"
    assert "using copy-reuse, since fuse is unavailable" in done.stderr
    assert project.read("o") == project.read("tool.py")


@KINDS
def test_a_tool_rebuilt_with_the_same_contents_stays_readable(project, supports):
    sandboxed(project, "fuse")
    project.write({"lib/late": "code"})
    how = {"inputs": ["lib"], "tools": ["lib"]}
    listed = project.one(request("ls -l /proc/$WORKER/cwd/lib", *supports, **how))
    project.write({"lib/new": "code"})
    (project.root / "lib/new").replace(project.root / "lib/late")
    loaded = project.one(request("cat /proc/$WORKER/cwd/lib/late", *supports, **how))
    assert said(loaded) == "code" and pid(loaded) == pid(listed)


def test_a_program_in_the_view_outlives_its_changes(project):
    """The shell is run from the view, and reads its script from there as it goes."""
    sandboxed(project, "fuse")
    step = """read -r request; echo '{"output": "%d"}'\n""" + "#" * 200_000 + "\n"
    project.write({"script": "".join(step % number for number in range(3))})
    spawn = dataclasses.replace(
        request("", protocol="json"),
        argv=["bin/sh", "script", "@flags"],
        inputs={"bin/sh": "/bin/sh", "script": "script", "flags": {"empty": True}},
    )
    assert list(map(said, project.run([spawn] * 3))) == ["0", "1", "2"]


@pytest.mark.parametrize("stager", ["fuse", "symlink-reuse"])
def test_each_request_has_its_own_read_only_dirs(project, stager):
    sandboxed(project, stager)
    project.write({"d/a": "A"})
    scripts = [("cat d/a", ["d"]), ("echo > d/new", []), ("rm -f d/a", ["d"])]
    spawns = [request(script, inputs=["d"], read_only_dirs=dirs) for script, dirs in scripts]
    read, allowed, refused = project.run(spawns)
    assert (said(read), said(allowed)) == ("A", "")
    assert refused.error == "the command changed 'd', which 'read_only_dirs' forbids"
