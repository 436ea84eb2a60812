"""Protocol buffer classes for Bazel's formats, declared by field number with no generated code."""

import types
from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def declare(package: str, messages: Mapping[str, Mapping[int, str]]) -> Any:
    """A namespace with one class for each message.

    A field is `"[repeated|optional] TYPE name"`, where TYPE is a scalar type or another of these
    messages. Declare an enum as int32; undeclared fields are skipped when parsing.
    """
    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, text in fields.items():
            *label, kind, field_name = text.split()
            field = message.field.add(name=field_name, number=number)
            field.label = _Field.LABEL_REPEATED if label == ["repeated"] else _Field.LABEL_OPTIONAL
            if kind in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
            if label == ["optional"]:
                field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field_name}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    find = pool.FindMessageTypeByName
    classes = {
        name: message_factory.GetMessageClass(find(f"{package}.{name}")) for name in messages
    }
    return types.SimpleNamespace(**classes)
