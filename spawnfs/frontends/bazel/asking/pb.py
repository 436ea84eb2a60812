"""What Bazel tells of a build, by the field numbers in its own descriptions of these messages."""

from spawnfs.base.protobufs import Int64, Message, Uint32, field


class Labelled(Message):
    label: str = field(1)


class Configured(Message):
    tag: list[str] = field(3)


class EventId(Message):
    target_configured: Labelled = field(16)
    target_completed: Labelled = field(5)
    test_summary: Labelled = field(7)


class Started(Message):
    workspace_directory: str = field(7)
    server_pid: Int64 = field(8)


class Words(Message):
    args: list[bytes] = field(1)


class OptionsParsed(Message):
    startup_options: list[str] = field(1)
    cmd_line: list[str] = field(3)


class File(Message):
    name: str = field(1)
    path_prefix: list[str] = field(4)


class Files(Message):
    files: list[File] = field(1)


class RunnerCount(Message):
    name: str = field(1)


class ActionSummary(Message):
    runner_count: list[RunnerCount] = field(6)


class TargetMetrics(Message):
    targets_configured: Int64 = field(2)


class PackageMetrics(Message):
    packages_loaded: Int64 = field(1)


class CumulativeMetrics(Message):
    num_analyses: int = field(11)


class Metrics(Message):
    action_summary: ActionSummary = field(1)
    target_metrics: TargetMetrics = field(3)
    package_metrics: PackageMetrics = field(4)
    cumulative_metrics: CumulativeMetrics = field(6)


class WorkspaceInfo(Message):
    local_exec_root: str = field(1)


class Aborted(Message):
    reason: int = field(1)


class BuildEvent(Message):
    id: EventId = field(1)
    aborted: Aborted = field(4)
    started: Started = field(5)
    unstructured_command_line: Words = field(12)
    options_parsed: OptionsParsed = field(13)
    named_set_of_files: Files = field(15)
    configured: Configured = field(18)
    build_metrics: Metrics = field(24)
    workspace_info: WorkspaceInfo = field(25)


class Artifact(Message):
    id: Uint32 = field(1)
    path_fragment_id: Uint32 = field(2)


class Pair(Message):
    key: str = field(1)
    value: str = field(2)


class Action(Message):
    target_id: Uint32 = field(1)
    mnemonic: str = field(4)
    configuration_id: Uint32 = field(5)
    input_dep_set_ids: list[Uint32] = field(8)
    output_ids: list[Uint32] = field(9)
    discovers_inputs: bool = field(10)
    execution_info: list[Pair] = field(11)
    primary_output_id: Uint32 = field(13)


class Target(Message):
    id: Uint32 = field(1)
    label: str = field(2)


class DepSet(Message):
    id: Uint32 = field(1)
    transitive_dep_set_ids: list[Uint32] = field(2)
    direct_artifact_ids: list[Uint32] = field(3)


class Configuration(Message):
    id: Uint32 = field(1)
    checksum: str = field(4)


class PathFragment(Message):
    id: Uint32 = field(1)
    label: str = field(2)
    parent_id: Uint32 = field(3)


class ActionGraph(Message):
    artifacts: list[Artifact] = field(1)
    actions: list[Action] = field(2)
    targets: list[Target] = field(3)
    dep_set_of_files: list[DepSet] = field(4)
    configuration: list[Configuration] = field(5)
    path_fragments: list[PathFragment] = field(8)


class Attribute(Message):
    name: str = field(1)
    type: int = field(2)
    string_value: str = field(5)
    string_list_value: list[str] = field(6)
    explicitly_specified: bool = field(13)
    nodep: bool = field(20)


class Rule(Message):
    name: str = field(1)
    location: str = field(3)
    attribute: list[Attribute] = field(4)
    rule_input: list[str] = field(5)


class QueriedTarget(Message):
    rule: Rule = field(2)


class QueryResult(Message):
    target: list[QueriedTarget] = field(1)
