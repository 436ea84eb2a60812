"""Stand-ins for what Bazel 7 and 9 would download before they built anything."""

from pathlib import Path

_MODULES = (
    "apple_support", "buildozer", "platforms", "protobuf", "rules_cc", "rules_java",
    "rules_license", "rules_python", "rules_shell", "zlib",
)  # fmt: skip
_PUBLIC = 'package(default_visibility = ["//visibility:public"])\n'


def _constraints(setting: str, *values: str) -> str:
    lines = [f'constraint_value(name = "{v}", constraint_setting = ":{setting}")\n' for v in values]
    return f'{_PUBLIC}constraint_setting(name = "{setting}")\n{"".join(lines)}'


_FILES = {
    "platforms/os/BUILD": _constraints("os", "linux", "windows", "osx", "freebsd", "openbsd")
    + 'alias(name = "macos", actual = ":osx")\n',
    "platforms/cpu/BUILD": _constraints("cpu", "x86_64", "arm64"),
    "platforms/host/constraints.bzl": (
        'HOST_CONSTRAINTS = ["@platforms//os:linux", "@platforms//cpu:x86_64"]\n'
    ),
    "platforms/host/BUILD": (
        f'load(":constraints.bzl", "HOST_CONSTRAINTS")\n{_PUBLIC}'
        'platform(name = "host", constraint_values = HOST_CONSTRAINTS)\n'
    ),
    "rules_shell/shell/BUILD": "",
    "rules_shell/shell/sh_binary.bzl": (
        "def sh_binary(name, srcs = [], **_):\n    native.filegroup(name = name, srcs = srcs)\n"
    ),
    **{f"{name}/MODULE.bazel": f'module(name = "{name}")\n' for name in _MODULES},
}


def _native(language: str, *kinds: str) -> str:
    rules = [f"{language}_{kind}" for kind in kinds]
    return "".join(f"def {rule}(**given):\n    native.{rule}(**given)\n" for rule in rules)


# Bazel 7 has its own C++ rules, so with these it builds real projects.
_REPOSITORIES = ("bazel_skylib", "rules_cc", "rules_python")
_REPOSITORY_FILES = {
    **{f"{name}/{file}": "" for name in _REPOSITORIES for file in ("WORKSPACE", "BUILD")},
    "rules_cc/cc/BUILD": "",
    "rules_cc/cc/defs.bzl": _native(
        "cc", "library", "binary", "test", "toolchain", "toolchain_suite", "import"
    ),
    "rules_python/python/BUILD": "",
    "rules_python/python/defs.bzl": _native("py", "library", "binary", "test", "runtime"),
    "bazel_skylib/bzl_library.bzl": (
        "def bzl_library(name, srcs = [], **_):\n    native.filegroup(name = name, srcs = srcs)\n"
    ),
}


def write_stand_ins(workspace: Path, major: int) -> list[str]:
    """Returns the options that make Bazel take them."""
    stubs = workspace / "stubs"
    (stubs / "registry").mkdir(parents=True)
    (workspace / ".bazelignore").write_text("stubs\n")
    for name, text in (_REPOSITORY_FILES if major == 7 else _FILES).items():
        (stubs / name).parent.mkdir(parents=True, exist_ok=True)
        (stubs / name).write_text(text)
    if major == 7:
        overrides = [f"--override_repository={name}={stubs / name}" for name in _REPOSITORIES]
        return ["--noenable_bzlmod", *overrides]
    overrides = [f'local_path_override(module_name = "{m}", path = "stubs/{m}")' for m in _MODULES]
    (workspace / "MODULE.bazel").write_text("\n".join(['module(name = "ws")', *overrides, ""]))
    return ["--registry=file://%workspace%/stubs/registry", "--lockfile_mode=off"]
