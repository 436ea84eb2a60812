"""What `spawnfs bazel` names, and what it says that it has not checked."""

import json
import shutil

import pytest

from spawnfs.bench.bazel.offline import runners
from tests.frontends.bazel import last_line, said

NODE = shutil.which("node")
FILES = {
    "lacks/BUILD": f"""load("//:defs.bzl", "script_binary", "script_test", "use")
genrule(name = "asks", srcs = ["asks.sh"], outs = ["asks.out"], cmd = "sh $< > $@")
genrule(name = "node", srcs = ["main.js"], outs = ["node.out"], cmd = "{NODE} $< > $@")
genrule(name = "own", srcs = ["own.sh"], outs = ["own.out"], cmd = "sh $< > $@")
genrule(name = "made", outs = ["made.out"], cmd = "cat $(BINDIR)/gen.txt > $@")
script_test(name = "python", body = "/usr/bin/python3 lacks/main.py", data = ["main.py"])
script_binary(name = "tool", body = 'cat "$0".runfiles/*/lacks/é.ini')
use(name = "uses", tools = [":tool"], cmd = '"$1"')
""",
    "lacks/asks.sh": "ls lacks/optional; test -f lacks/é.ini",
    "lacks/own.sh": "echo ran >> %scratch%/log; test -f lacks/optional; exit 3",
    "lacks/main.js": "require('./helper.js')",
    "lacks/main.py": "import first",
    "lacks/first.py": "import second",
    **{f"lacks/{name}": "" for name in ("é.ini", "optional", "helper.js", "second.py", "third.py")},
    "reads/BUILD": """load(":macro.bzl", "reader")

reader("far")
alias(name = "alias", actual = ":far")
genrule(name = "near", srcs = ["declared"], outs = ["near.out"], cmd = "cat $< > $@")
""",
    "reads/macro.bzl": """
def reader(name):
    cmd = "cd %scratch%/../workspace/reads; ls; cat declared hidden .git/* > $$OLDPWD/$@"
    native.genrule(name = name, srcs = ["declared"], outs = [name + ".out"], cmd = cmd)
""",
    "reads/.git/config": "",
    "reads/declared": "1",
    "reads/hidden": "2",
    "idle/BUILD": """load("//:defs.bzl", "script_test")
filegroup(name = "group", srcs = ["a", "b", ":made"])
genrule(name = "made", outs = ["c"], cmd = "touch $@")
genrule(name = "rule", srcs = ["d", ":group"], outs = ["rule.out"], cmd = "cat idle/a > $@")
script_test(name = "test", body = "cat idle/b idle/c", data = [":group"])
""",
    **{f"idle/{name}": "" for name in "abd"},
    "cc/BUILD": """cc_library(name = "lib", hdrs = ["lib.h", "spare.h"])
cc_library(name = "lacks", srcs = ["lacks.c"])
cc_binary(name = "whole", srcs = ["whole.c"], deps = [":lib"])
""",
    "cc/lacks.c": '#include "lib.h"\n#include "loose.h"\n',
    "cc/whole.c": '#include "lib.h"\nint main(void) { return 0; }\n',
    **{f"cc/{name}.h": "" for name in ("lib", "spare", "loose")},
}


def reported(bazel, *words):
    """Each finding as `target file line advice`, and the command."""
    path = bazel.scratch / "report.json"
    done = bazel.run("--report", path, *words, ours=True, check=False)
    report = json.loads(path.read_text())
    assert (report["format"], report["version"]) == ("spawnfs-bazel", 1)
    findings = set()
    for each in report["findings"]:
        build = each["target"].lstrip("/").replace(":", "/").rpartition("/")[0]
        assert each["location"]["file"] == f"{bazel.workspace}/{build}/BUILD"
        file = each["path"].removeprefix(f"{bazel.workspace}/").split("/bin/")[-1]
        findings.add(f"{each['target']} {file} {each['location']['line']} {each['advice']}")
    return findings, done


def test_it_names_what_each_failed_action_lacked_and_no_more(bazel):
    bazel.run("build", "//:gen", ours=True)
    writable = f"--sandbox_writable_path={bazel.scratch}"
    findings, done = reported(bazel, "test", "-k", writable, "//lacks:all")
    assert findings == {
        "//lacks:asks lacks/é.ini 2 add it to `srcs` of //lacks:asks",
        "//lacks:node lacks/helper.js 3 add it to `srcs` of //lacks:node",
        "//lacks:made gen.txt 5 add //:gen to `srcs` of //lacks:made",
        "//lacks:python lacks/first.py 6 add it to `data` of //lacks:python",
        "//lacks:python lacks/second.py 6 add it to `data` of //lacks:python",
        "//lacks:uses lacks/é.ini 8 add it to `data` of //lacks:tool",
    }
    assert done.returncode == 1 and (bazel.scratch / "log").read_text() == "ran\n"
    assert "//lacks:node reads lacks/helper.js" in said(done) and "at lacks/BUILD:3" in said(done)


def test_a_read_by_absolute_path_is_a_finding_that_lasts_until_it_is_mended(bazel):
    advice = "add it to `srcs` of //reads:far, and stop using the workspace's absolute path"
    for target, ran in [("all", {"remote"}), ("alias", set())]:
        findings, done = reported(bazel, "--check", "build", f"//reads:{target}")
        assert findings == {f"//reads:far reads/hidden 3 {advice}"}
        assert (done.returncode, runners(done.stderr)) == (1, ran)
    assert (bazel.workspace / "bazel-bin/reads/far.out").read_text() == "12"

    def code(*words, target="//reads:all"):
        return bazel.run(*words, "build", target, ours=True, check=False).returncode

    assert code() == code("--check", target="//reads:near") == 0
    assert code("--fail_on=unordered-input") == code("--check", "--ignore", "hidden") == 0
    baseline, sarif, page = (bazel.scratch / name for name in ("baseline", "sarif", "page"))
    assert code("--write_baseline", baseline, "--sarif", sarif, "--html", page) == 0
    assert '"$BUILD/k8-fastbuild/bin/reads/far.out" "reads/hidden"' in baseline.read_text()
    (result,) = json.loads(sarif.read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "reads/BUILD"
    assert "//reads:far reads reads/hidden" in page.read_text()
    assert code("--check", "--baseline", baseline) == 0

    macro = bazel.workspace / "reads/macro.bzl"
    macro.write_text(macro.read_text().replace('["declared"]', '["declared", "hidden"]'))
    done = bazel.run("--check", "--baseline", baseline, "build", "//reads:all", ours=True)
    assert "mended: 1 finding" in said(done)


def test_unused_inputs_go_with_the_dependency_that_brought_them(bazel):
    def advice(where):
        return f"drop //idle:group from {where}, or use a target without it"

    for _ in range(2):
        findings, done = reported(bazel, "--unused", "--check", "test", "//idle:all")
        assert done.returncode == 0 and findings == {
            "//idle:rule idle/d 4 remove it from `srcs` of //idle:rule",
            f"//idle:rule idle/b 4 {advice('`srcs` of //idle:rule')}",
            f"//idle:rule idle/c 4 {advice('`srcs` of //idle:rule')}",
            f"//idle:test idle/a 5 {advice('`data` of //idle:test')}",
        }
    assert reported(bazel, "--fail_on=unused-input", "test", "//idle:all")[1].returncode == 1
    assert reported(bazel, "test", "//idle:all")[0] == set()


def test_headers(bazel, major):
    if major != 7:
        pytest.skip("Bazel 9 has no C++ rules of its own")
    assert reported(bazel, "build", "//cc:lacks")[0] == {
        "//cc:lacks cc/lib.h 2 add //cc:lib, which has it, to `deps` of //cc:lacks",
        "//cc:lacks cc/loose.h 2 add it to `hdrs` of //cc:lacks",
    }
    for ran in ({"remote"}, set()):
        findings, done = reported(bazel, "--unused", "--check", "build", "//cc:whole")
        assert (findings, done.returncode, runners(done.stderr)) == (set(), 0, ran)


def test_what_plain_bazel_built_is_unchecked_and_its_disk_cache_never_answers(bazel, major):
    cache = f"--disk_cache={bazel.scratch}/cache"
    bazel.run("clean")
    bazel.run("build", cache, "//lacks:node", "//reads:near")
    done = bazel.run("--check", "build", cache, "//lacks:node", ours=True, check=False)
    assert done.returncode == 1
    if major == 7:  # Bazel 9 runs each action again when it gains or loses a server.
        assert last_line(done).endswith("1 unchecked (1 built without spawnfs)")
    bazel.run("clean")
    assert "helper.js" in said(bazel.run("build", cache, "//lacks:node", ours=True, check=False))

    for ours, ends in [
        ([], "in 1 checked action"),
        ([], "(1 from a cache)"),
        (["--check"], "in 1 checked action"),
    ]:
        bazel.run("clean")
        assert last_line(bazel.run(*ours, "build", cache, "//reads:near", ours=True)).endswith(ends)


def test_an_unwatched_target_is_left_to_bazel_and_fails_no_check(bazel):
    bazel.run("clean")
    done = bazel.run("--check", "--unwatched=lacks:no*", "build", "//lacks:node", ours=True)
    assert runners(done.stderr) == {"linux-sandbox"} and "not checked: //lacks:node" in said(done)
