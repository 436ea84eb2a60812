"""What Bazel would keep apart: the resources that its options provide, and that actions hold."""

import os
import re

import psutil

from spawnfs.frontends.bazel.asking.graph import TEST, BazelAction
from spawnfs.frontends.bazel.asking.options import BazelOptions

CPU, MEMORY, JOBS, TESTS = "cpu", "memory", "--jobs", "--local_test_jobs"
_MEGABYTE = 1 << 20
_SIZES = ("small", "medium", "large", "enormous")
_TESTS_MEMORY, _OTHERS_MEMORY, _SHARE_OF_MEMORY = "20,100,300,800", 250, 0.67
"""Bazel's own estimates, in megabytes."""
_NUMBER = r"[0-9]*\.?[0-9]+"
_AMOUNT = re.compile(rf"(HOST_CPUS|HOST_RAM|auto)(?:([-*])({_NUMBER}))?")
_ASKED = re.compile(rf"(?:resources:(.+)|cpu):({_NUMBER})")


def _amount(text: str) -> float:
    """Bazel has accepted it, so it is a number or such as `HOST_CPUS*.5`."""
    if not (found := _AMOUNT.fullmatch(text)):
        return float(text)
    processors = len(getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0))
    whole = psutil.virtual_memory().total / _MEGABYTE if found[1] == "HOST_RAM" else processors
    operand = float(found[3] or 0)
    return float(whole * operand if found[2] == "*" else whole - operand)


def totals(given: BazelOptions) -> dict[str, float]:
    named = {
        CPU: given.value("local_cpu_resources", "HOST_CPUS"),
        MEMORY: given.value("local_ram_resources", f"HOST_RAM*{_SHARE_OF_MEMORY}"),
    }
    jobs = given.value("jobs", "auto")
    named[JOBS] = "auto" if jobs == "0" else jobs
    for setting in (*given.values("local_extra_resources"), *given.values("local_resources")):
        name, _, named[name] = setting.partition("=")
    if (tests := given.value("local_test_jobs", "auto")) not in ("auto", "0"):
        named[TESTS] = tests
    found = {name: _amount(text) for name, text in named.items()}
    return found | {name: max(1, round(found[name])) for name in found.keys() & {JOBS, TESTS}}


def asked_by(action: BazelAction, given: BazelOptions, size: str = "medium") -> dict[str, float]:
    """What the user has said that it holds. `size` is a test's."""
    asked = {}
    if action.mnemonic == TEST:
        for setting in given.values("default_test_resources"):
            name, _, amounts = setting.partition("=")
            asked[name] = _by_size(amounts, size)
    for key, value in action.requirements.items():
        if found := _ASKED.fullmatch(key) or _ASKED.fullmatch(f"{key}:{value}"):
            asked[found[1] or CPU] = float(found[2])
    return asked


def held_by(action: BazelAction, given: BazelOptions, size: str) -> dict[str, float]:
    usual: dict[str, float] = {JOBS: 1, CPU: 1, MEMORY: _OTHERS_MEMORY}
    if action.mnemonic == TEST:
        usual |= {MEMORY: _by_size(_TESTS_MEMORY, size), TESTS: 1}
    return usual | asked_by(action, given, size)


def _by_size(amounts: str, size: str) -> float:
    each = amounts.split(",")
    return _amount(each[_SIZES.index(size) if len(each) > 1 and size in _SIZES else 0])
