"""Builds the listener and the hook for Make, which are C. All else is in pyproject.toml."""

import glob
import os
import platform
import sys

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import LinkError

SOURCES = "spawnfs/execution/tracing/listener"
LISTENER = Extension(
    "spawnfs.execution.tracing.spawnfs-listener",
    sorted(glob.glob(f"{SOURCES}/*.c")),
    depends=glob.glob(f"{SOURCES}/*.h"),
)
HOOK = Extension(
    "spawnfs.execution.tracing.spawnfs-make-hook", ["spawnfs/execution/tracing/make_hook.c"]
)
CAN_LISTEN = (
    sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64") and sys.maxsize > 2**32
)


class BuildProgram(build_ext):
    """Links a program or a plain library where setuptools would link a module."""

    def get_ext_filename(self, name):
        return os.path.join(*name.split("."))

    def build_extension(self, extension):
        objects = self.compiler.compile(
            extension.sources, self.build_temp, extra_postargs=["-std=gnu11", "-O2", "-g0"]
        )
        program = self.get_ext_fullpath(extension.name)
        if extension is HOOK:
            self.compiler.link_shared_object(objects, program, libraries=["dl"])
            return
        try:
            # Static, it starts sooner, and no LD_PRELOAD or LD_LIBRARY_PATH of a build reaches it.
            self.compiler.link_executable(objects, program, extra_postargs=["-static", "-s"])
        except LinkError:  # Fedora, for one, has its static C library in another package.
            self.compiler.link_executable(objects, program, extra_postargs=["-s"])


setup(ext_modules=[LISTENER, HOOK] if CAN_LISTEN else [], cmdclass={"build_ext": BuildProgram})
