"""Protocol buffer classes for Bazel's formats, declared as annotated classes.

    class Digest(Message):
        hash: str = field(1)
        size_bytes: Int64 = field(2)

mypy reads that as a dataclass. At run time it is replaced by the class that `protoc` would have
generated, so there is no generated code to keep in step with the installed protobuf. Declare an
enum as `int`. Fields that are left out are skipped when parsing.
"""

import types
import typing
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias, TypeVar, dataclass_transform

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from spawnfs.base.errors import InputError

_Field = descriptor_pb2.FieldDescriptorProto
Int64: TypeAlias = Annotated[int, "int64"]
Uint32: TypeAlias = Annotated[int, "uint32"]
_SCALARS: dict[object, Any] = {
    str: _Field.TYPE_STRING,
    bytes: _Field.TYPE_BYTES,
    bool: _Field.TYPE_BOOL,
    int: _Field.TYPE_INT32,
    Int64: _Field.TYPE_INT64,
    Uint32: _Field.TYPE_UINT32,
}
_pool = descriptor_pool.DescriptorPool()


@dataclass_transform(kw_only_default=True)
class _Generating(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        declared = super().__new__(cls, name, bases, body)
        return _generated(declared) if bases else declared


class Message(metaclass=_Generating):
    """The methods of protobuf's own base class that we use."""

    if TYPE_CHECKING:

        @classmethod
        def FromString(cls, data: bytes) -> Self: ...
        def SerializeToString(self) -> bytes: ...
        def ByteSize(self) -> int: ...
        def HasField(self, name: str) -> bool: ...
        def CopyFrom(self, other: Self) -> None: ...


_M = TypeVar("_M", bound=Message)


def field(number: int) -> Any:
    return number


def _generated(declared: type) -> Any:
    package = declared.__module__
    name = f"{package}.{declared.__name__}"
    file = descriptor_pb2.FileDescriptorProto(name=name, package=package, syntax="proto3")
    fields = file.message_type.add(name=declared.__name__).field
    for field_name, kind in declared.__annotations__.items():
        added = fields.add(name=field_name, number=getattr(declared, field_name))
        added.label = _Field.LABEL_OPTIONAL
        if isinstance(kind, types.GenericAlias):
            added.label, (kind,) = _Field.LABEL_REPEATED, typing.get_args(kind)
        added.type = _SCALARS.get(kind, _Field.TYPE_MESSAGE)
        if kind not in _SCALARS:
            added.type_name = f".{kind.DESCRIPTOR.full_name}"
            if kind.DESCRIPTOR.file.name not in file.dependency:
                file.dependency.append(kind.DESCRIPTOR.file.name)
    _pool.Add(file)
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))


def parse(kind: type[_M], data: bytes) -> _M:
    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeError):
        raise InputError(f"a malformed {kind.__name__} message, of {len(data)} bytes") from None


def parse_json(kind: type[_M], data: bytes) -> _M:
    from google.protobuf import json_format

    message: Any = kind()
    try:
        return typing.cast("_M", json_format.Parse(data, message, ignore_unknown_fields=True))
    except (json_format.ParseError, UnicodeError):
        raise InputError(f"a malformed {kind.__name__} message, of {len(data)} bytes") from None
