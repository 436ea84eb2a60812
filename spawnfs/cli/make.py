"""`spawnfs make`."""

import itertools
from typing import Any

import click

from spawnfs.base.python import become
from spawnfs.cli import flags, watching
from spawnfs.frontends.make.build import MakeBuild
from spawnfs.frontends.make.request import MakeRequest, directory_of


class _Make(flags.SwitchCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Each word that is not one of our options, spelt in full, goes to Make as it is."""
        options = [each for each in self.params if isinstance(each, click.Option)]
        has_value = {name: not o.is_flag for o in options for name in (*o.opts, *o.secondary_opts)}
        if "--as_the_tool" not in args:
            has_value |= dict.fromkeys(ctx.help_option_names, False)
        ours, theirs, words = [], [], iter(args)
        for word in words:
            name, equals, _ = flags.expand_switch(word).partition("=")
            name = name[:2] + name[2:].replace("-", "_")
            if name in has_value:
                ours.append(word)
                ours += itertools.islice(words, has_value[name] and not equals)
            else:
                theirs += [word, *words] if word == "--" else [word]
        ctx.meta["make"] = theirs
        return super().parse_args(ctx, ours)


@click.command("make", cls=_Make, options_metavar="[OPTIONS] [MAKE'S ARGUMENTS]")
@flags.with_flags(watching.OPTIONS)
@click.pass_context
def command(ctx: click.Context, /, **given: Any) -> int:
    """Run GNU Make, watch what its recipes read and write, and name missing prerequisites.

    All other arguments are Make's, such as -C, -j, -k, targets and variables.
    """
    ours, arguments = watching.Watching("make", given), ctx.meta["make"]
    request = MakeRequest(directory=directory_of(arguments), arguments=arguments, **ours.request)
    if ours.is_plain(request, "-n, -p, -q and -t" * request.builds_nothing):
        become(request.make, request.argv, request.makes_env)
    request.require_gnu_make()
    return ours.run(MakeBuild, request, request.jobs)
