"""Stand-ins for the modules that Bazel 9 would download before it built anything."""

from pathlib import Path

_MODULES = (
    "apple_support",
    "buildozer",
    "platforms",
    "protobuf",
    "rules_cc",
    "rules_java",
    "rules_license",
    "rules_python",
    "rules_shell",
    "zlib",
)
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


def write_stand_ins(workspace: Path) -> None:
    stubs = workspace / "stubs"
    (stubs / "registry").mkdir(parents=True)
    for name, text in _FILES.items():
        (stubs / name).parent.mkdir(parents=True, exist_ok=True)
        (stubs / name).write_text(text)
    overrides = [f'local_path_override(module_name = "{m}", path = "stubs/{m}")' for m in _MODULES]
    (workspace / "MODULE.bazel").write_text("\n".join(['module(name = "ws")', *overrides, ""]))
    (workspace / ".bazelignore").write_text("stubs\n")
