"""Please, a client that speaks only version 2.0 of the API, builds and tests through `serve`."""

import subprocess

from spawnfs.bench.programs import from_conda
from tests.support.host import installable
from tests.support.reapi.servers import Served

BUILD = """
genrule(name = "twice", srcs = ["a.txt"], outs = ["twice.txt"], cmd = "cat $SRCS $SRCS > $OUT")
genrule(name = "tree", srcs = [":twice"], outs = ["d"], cmd = "mkdir -p $OUT/x; cp $SRCS $OUT/x/f")
genrule(name = "last", srcs = [":tree"], outs = ["last"], cmd = "(cat d/x/f; pwd) > $OUT")
gentest(name = "good", data = [":twice"], test_cmd = "grep -q hi twice.txt", no_test_output = True)
gentest(name = "fails", test_cmd = "cat a.txt", no_test_output = True)
"""


def test_builds_and_tests(project, sockets):
    with installable():
        program = from_conda("please", "17.28.0", "plz") / "bin/plz"

    def please(*arguments):
        env = {"HOME": str(sockets), "PATH": "/usr/bin:/bin"}
        command = [program, "--noupdate", "--plain_output", *arguments]
        return subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)

    project.needs("fuse-cached", "linux-sandbox")
    with Served(project, f"unix:{sockets}/s", sockets, "--workspace=.") as served:
        remote = f"url = {served.url}\ninstance = main\nnumexecutors = 2\nsecure = false\n"
        project.write({"BUILD": BUILD, "a.txt": "hi\n", ".plzconfig": f"[remote]\n{remote}"})
        built = please("build", "//:last")
        assert built.returncode == 0, built.stderr
        assert project.read("plz-out/gen/last") == "hi\nhi\n/tmp/spawnfs-sandbox/execroot\n"
        assert please("test", "//:good").returncode == 0
        failed = please("test", "//:fails")
        assert failed.returncode and "a.txt: No such file" in failed.stdout + failed.stderr
        assert not served.blob(b"hi\n").exists() and served.blob(b"hi\nhi\n").exists()
