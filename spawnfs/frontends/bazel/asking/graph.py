"""The actions that Bazel's server has analysed, with what each requires of its sandbox."""

import functools
import posixpath
from collections.abc import Collection, Iterable, Mapping

from spawnfs.checking.graph import grouped
from spawnfs.frontends.bazel.asking import pb
from spawnfs.frontends.bazel.asking.events import BuildEvents, tidy_label
from spawnfs.frontends.execlog.spelling import mended

TEST = "TestRunner"
_INTERNAL = frozenset(
    (  # noqa: SIM905
        "BaselineCoverage BazelWorkspaceStatusAction CppModuleMap ExecutableSymlink Fail FileWrite "
        "InstrumentedFileManifest Middleman ParameterFileWrite RepoMappingManifest RunfilesTree "
        "SolibSymlink SourceSymlinkManifest Symlink SymlinkTree TemplateExpand TranslateBuildInfo "
        "UnresolvedSymlink"
    ).split()
)
"""Bazel does these itself, with no command."""


class BazelAction:
    def __init__(self, message: pb.Action, label: str, configuration: str) -> None:
        self.message, self.label, self.configuration = message, label, configuration
        self.mnemonic = message.mnemonic
        self.is_internal = self.mnemonic in _INTERNAL
        self.requirements: Mapping[str, str] = {
            each.key: each.value for each in message.execution_info
        }


class ActionGraph:
    """It may hold more than one build needs: the server keeps what earlier ones analysed."""

    def __init__(self, message: pb.ActionGraph) -> None:
        self._message = message
        labels = {each.id: tidy_label(each.label) for each in message.targets}
        checksums = {each.id: each.checksum for each in message.configuration}
        self.actions = [
            BazelAction(each, labels[each.target_id], checksums.get(each.configuration_id, ""))
            for each in message.actions
        ]
        self._by_name = grouped(((each.label, each.mnemonic), each) for each in self.actions)

    @functools.cached_property
    def _outputs(self) -> dict[int, str]:
        """Their paths in the execroot, by id. Most artifacts are sources, and need none."""
        message, paths = self._message, {0: ""}
        wanted = {number for each in message.actions for number in each.output_ids}
        fragments = {each.id: each for each in message.path_fragments}

        def path(number: int) -> str:
            if number not in paths:
                fragment = fragments[number]
                paths[number] = posixpath.join(path(fragment.parent_id), mended(fragment.label))
            return paths[number]

        return {a.id: path(a.path_fragment_id) for a in message.artifacts if a.id in wanted}

    def output(self, action: BazelAction) -> str:
        """Its first, by which it is known from one build to the next."""
        return self._outputs[action.message.primary_output_id]

    def outputs(self, action: BazelAction) -> list[str]:
        return [self._outputs[number] for number in action.message.output_ids]

    def unmapped(self, action: BazelAction, output: str) -> str:
        """The path in the execroot of what the action's command calls `output`."""
        plain = _without_configuration(output)
        return next((p for p in self.outputs(action) if _without_configuration(p) == plain), output)

    @functools.cached_property
    def makers(self) -> dict[str, BazelAction]:
        return {path: action for action in self.actions for path in self.outputs(action)}

    def find(
        self, label: str, mnemonic: str, configuration: str, outputs: Collection[str]
    ) -> BazelAction | None:
        """The action whose command makes `outputs`. None if that leaves its requirements open."""
        found = self._by_name.get((tidy_label(label), mnemonic), [])
        if len(found) > 1:
            found = [each for each in found if each.configuration == configuration] or found
        if len(found) > 1:
            found = self._nearest(found, set(map(_without_configuration, outputs)))
        agree = all(each.requirements == found[0].requirements for each in found)
        return found[0] if found and agree else None

    def _nearest(self, actions: list[BazelAction], outputs: set[str]) -> list[BazelAction]:
        """A test's command does not make the outputs of its action, but files beside them."""
        for place in (str, posixpath.dirname):
            made = set(map(place, outputs))
            near = [a for a in actions if not made.isdisjoint(map(place, self._plain_outputs(a)))]
            if near:
                return near
        return actions

    @functools.cached_property
    def _plain(self) -> dict[int, str]:
        return {number: _without_configuration(path) for number, path in self._outputs.items()}

    def _plain_outputs(self, action: BazelAction) -> Iterable[str]:
        return map(self._plain.__getitem__, action.message.output_ids)

    def needed_by(self, build: BuildEvents) -> list[BazelAction]:
        """The actions of the build's targets, and all that those wait for."""
        pending = [
            each
            for each in self.actions
            if each.label in (build.tests if each.mnemonic == TEST else build.targets)
            or not build.files.isdisjoint(self.outputs(each))
        ]
        found, seen = set(pending), set[int]()
        if len(found) < len(self.actions):
            makers = {number: each for each in self.actions for number in each.message.output_ids}
            sets = {each.id: each for each in self._message.dep_set_of_files}
            numbers = [number for each in pending for number in each.message.input_dep_set_ids]
            while numbers:
                if (number := numbers.pop()) not in seen:
                    seen.add(number)
                    numbers += sets[number].transitive_dep_set_ids
                    for made in makers.keys() & sets[number].direct_artifact_ids:
                        found.add(makers[made])
                        numbers += makers[made].message.input_dep_set_ids
        return [each for each in self.actions if each in found]


def _without_configuration(path: str) -> str:
    """Under `--experimental_output_paths=strip`, a command has `bazel-out/cfg` for each."""
    return path.split("/", 2)[-1]
