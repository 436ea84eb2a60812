"""What a command needs of the host beyond reading it: its compiler cache, and files in /tmp."""

import dataclasses
import os
import re
import subprocess

from spawnfs.base.paths import find_program, is_within
from spawnfs.execution.backends.policy import Policy
from spawnfs.frontends.ninja.project import Project

_IN_TMP = re.compile(r"""(/tmp/[^/\s:;,"'$|&)]+)(/?)""")
_LONGEST_PROGRAM = 500


def widened(policy: Policy, project: Project) -> Policy:
    named = named_in_tmp(project)
    writable = [*policy.writable, *cache_directories(project)]
    if any(map(os.path.islink, named)):  # A mount in place of a link would lead past the view.
        writable.append("/tmp")
    shown = [(each, each) for each in named if not any(is_within(each, p) for p in writable)]
    return dataclasses.replace(policy, writable=writable, mounts=[*shown, *policy.mounts])


def named_in_tmp(project: Project) -> list[str]:
    """/tmp is private, yet tools and data are kept there too. What the build names is shown."""
    text, named, written = project.text, set(), set()
    for found in _IN_TMP.finditer(text):
        named.add(found[1])
        if not found[2] and text.endswith((">", "> ", "-o "), 0, found.start()):
            written.add(found[1])  # Shown, the file of an earlier build would be read-only.
    outside = (path for path in named - written if not project.covers(f"{path}/"))
    return sorted(filter(os.path.lexists, outside))


def cache_directories(project: Project) -> list[str]:
    if not project.uses_a_compiler_cache:
        return []
    text, directory, env = project.text, project.request.directory, project.request.env

    def ask(name: str, *arguments: str) -> str:
        end = text.find(f"/{name} ") + 1 + len(name)
        given = re.split(r"""[\s"'=]""", text[max(0, end - _LONGEST_PROGRAM) : end])[-1]
        is_given = given.endswith(f"/{name}") and os.path.isfile(given)
        if not (program := given if is_given else find_program(name, env.get("PATH"))):
            return ""
        done = subprocess.run(
            [program, *arguments], cwd=directory, env=env, stdin=subprocess.DEVNULL,
            capture_output=True, check=False,
        )  # fmt: skip
        return os.fsdecode(done.stdout)

    if "sccache " in text:  # Started by a command, its server would be in that command's view.
        ask("sccache", "--start-server")
    assigned = re.findall(r"""CCACHE_(?:TEMP)?DIR=(/[^\s"']+)""", text)
    settings = re.findall(r"\) (?:cache|temporary)_dir = (.+)", ask("ccache", "--show-config"))
    paths = {os.path.realpath(os.path.join(directory, each)) for each in {*settings, *assigned}}
    return sorted(filter(_is_made, paths))


def _is_made(directory: str) -> bool:
    try:
        os.makedirs(directory, exist_ok=True)
    except OSError:
        return False  # ccache will say so, as it would with no sandbox.
    return True
