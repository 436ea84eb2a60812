"""What a command needs of the host beyond reading it: its compiler cache, and files in /tmp."""

import dataclasses
import os
import re
import subprocess
from collections.abc import Mapping

from spawnfs.base.paths import find_program, is_within
from spawnfs.execution.backends.policy import Policy
from spawnfs.frontends.ninja.project import Project

_IN_TMP = re.compile(r"""/tmp/[^/\s:;,"'$|&)]+""")
_CACHE_PROGRAM = re.compile(r"(?:/[^\s\"'=]*/)?\b(s?ccache)\b(?![/.-])")


def widened(policy: Policy, project: Project) -> Policy:
    request, named = project.request, named_in_tmp(project)
    writable = [*policy.writable, *_cache_directories(project.text, request.directory, request.env)]
    if any(map(os.path.islink, named)):  # A mount in place of a link would lead past the view.
        writable.append("/tmp")
    shown = [(each, each) for each in named if not any(is_within(each, p) for p in writable)]
    return dataclasses.replace(policy, writable=writable, mounts=[*shown, *policy.mounts])


def named_in_tmp(project: Project) -> list[str]:
    """/tmp is private, yet tools and data are kept there too. What the build names is shown."""
    named = set(_IN_TMP.findall(project.text)).difference(project.roots)
    return sorted(filter(os.path.lexists, named))


def _cache_directories(text: str, directory: str, env: Mapping[str, str]) -> list[str]:
    """ccache may also be behind a link named `gcc`, in a directory that has its name."""
    if "ccache" not in text:
        return []
    named = {found[1]: found[0] for found in _CACHE_PROGRAM.finditer(text)}

    def ask(name: str, *arguments: str) -> str:
        given = named.get(name, name)
        program = given if os.path.isfile(given) else find_program(name, env.get("PATH"))
        if program is None:
            return ""
        done = subprocess.run(
            [program, *arguments], cwd=directory, env=env, stdin=subprocess.DEVNULL,
            capture_output=True, check=False,
        )  # fmt: skip
        return os.fsdecode(done.stdout)

    if "sccache" in named:  # Started by a command, its server would be in that command's view.
        ask("sccache", "--start-server")
    assigned = dict(re.findall(r"\b(CCACHE_DIR|CCACHE_TEMPDIR)=(/[^\s\"']+)", text))
    settings = re.findall(r"\) (?:cache|temporary)_dir = (.+)", ask("ccache", "--show-config"))
    paths = [os.path.realpath(os.path.join(directory, p)) for p in (*settings, *assigned.values())]
    return [path for path in paths if _is_made(path)]


def _is_made(directory: str) -> bool:
    try:
        os.makedirs(directory, exist_ok=True)
    except OSError:
        return False  # ccache will say so, as it would with no sandbox.
    return True
