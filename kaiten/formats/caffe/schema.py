"""Protobuf messages, declared as dicts from a field's name to its default.

| Declaration           | Field                                                           |
|-----------------------|-----------------------------------------------------------------|
| `1`, `1.0`, `True`, `""`, `b""` | A number, a flag or a string with that default        |
| `("SUM", "MAX")`      | An enum, numbered from 0, whose default is the first            |
| `Enum(...)`           | An enum with other numbers or another default                   |
| `{...}`               | A message                                                       |
| `[x]`                 | Any number of `x`                                               |

In text only the names matter. For a binary message a name is followed by its number, as in `"blobs=7"`.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Schema = Mapping[str, Any]
_Field = descriptor_pb2.FieldDescriptorProto
_TYPES = {
    bool: _Field.TYPE_BOOL,
    int: _Field.TYPE_INT64,
    float: _Field.TYPE_DOUBLE,
    np.float32: _Field.TYPE_FLOAT,
    str: _Field.TYPE_STRING,
    bytes: _Field.TYPE_BYTES,
}


class Enum(NamedTuple):
    numbers: Mapping[str, int]
    default: str


def _enum(declaration: Any) -> Enum:
    if isinstance(declaration, Enum):
        return declaration
    return Enum({name: number for number, name in enumerate(declaration)}, declaration[0])


def _describe(message: Any, schema: Schema) -> None:
    for position, (key, declaration) in enumerate(schema.items(), 1):
        name, _, number = key.partition("=")
        repeated = isinstance(declaration, list)
        field = message.field.add(name=name, number=int(number or position))
        field.label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
        kind = declaration[0] if repeated else declaration
        if isinstance(kind, Mapping):
            _describe(message.nested_type.add(name=f"Message{position}"), kind)
            field.type, field.type_name = _Field.TYPE_MESSAGE, f"Message{position}"
        elif isinstance(kind, tuple):
            enum = message.nested_type.add(name=f"Enum{position}").enum_type.add(name=name)  # a scope for its names
            for label, value in _enum(kind).numbers.items():
                enum.value.add(name=label, number=value)
            field.type, field.type_name = _Field.TYPE_ENUM, f"Enum{position}.{name}"
        elif type(kind) in _TYPES:
            field.type = _TYPES[type(kind)]
        else:
            raise TypeError(f"the field {name} is declared as {declaration!r}, which is no default value")


class _ByText(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)


def message_class(schema: Schema) -> Any:
    return _message_class(_ByText(schema))


@functools.lru_cache(maxsize=256)
def _message_class(schema: _ByText) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="kaiten.proto")
    _describe(file.message_type.add(name="Message"), schema)
    pool = descriptor_pool.DescriptorPool()  # of its own, so that it cannot clash with a real caffe_pb2
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Message"))


class Options(SimpleNamespace):
    """A message as plain attributes, with defaults filled in and enums by name. `"x" in options` if x was given."""

    def __contains__(self, name: str) -> bool:
        return name in self._given


def options_of(message: Any, schema: Schema) -> Options:
    def convert(value: Any, kind: Any) -> Any:
        if isinstance(kind, tuple):
            return next(name for name, number in _enum(kind).numbers.items() if number == value)
        return options_of(value, kind) if isinstance(kind, Mapping) else value

    given = {field.name for field, _ in message.ListFields()}
    values: dict[str, Any] = {}
    for name, kind in schema.items():
        if isinstance(kind, list):
            values[name] = [convert(item, kind[0]) for item in getattr(message, name)]
        elif name in given or isinstance(kind, Mapping):
            values[name] = convert(getattr(message, name), kind)
        else:
            values[name] = _enum(kind).default if isinstance(kind, tuple) else kind
    return Options(**values, _given=given)
