"""Protobuf's text format.

Which fields matter depends on a layer's type and phase, and an unknown one must be refused only where it does. So the
text is first cut into an outline of fields, and the `protobuf` library then parses those that are wanted.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from google.protobuf import text_format

from .. import files
from .schema import Options, Schema, message_class, options_of

MOST_BYTES = 16 << 20
MOST_DEPTH = 32
MOST_TOKENS = 1_000_000  # and lines
LONGEST_TOKEN = 100_000

_TOKEN = re.compile(r"""\#.*|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|[\w.+-]+|\S""", re.ASCII)
_CLOSERS = {"{": "}", "<": ">", "[": "]"}

# Wherever they stand, these only choose an implementation, save memory, log or draw.
_INERT = """
    engine force_nd_im2col cudnn_math_override cudnn_convolution_algo_seeker conv_algos_override force_backward
    mem_param debug debug_info save_output_param visualize visualize_threshold save_file
"""


class Field(NamedTuple):
    name: str
    line: int
    value: str  # empty for a message
    fields: tuple[Field, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}: {self.value}" if self.value else f"{self.name} {{ {' '.join(map(str, self.fields))} }}"


def outline(path: files.PathLike) -> tuple[Field, ...]:
    content = files.read(path, MOST_BYTES)
    if kind := files.impostor(content):
        raise ValueError(f"not a prototxt, but {kind}")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", "replace").rstrip("\x1a")
    if re.search("[\x00-\x08]", text):
        raise ValueError("this is a binary file, and not a prototxt; the prototxt comes first, and the weights second")
    return _Outliner(text).fields("", 0)


class _Outliner:
    def __init__(self, text: str) -> None:
        self.tokens, self.token, self.line = self.scan(text), "", 1
        self.take()

    @staticmethod
    def scan(text: str) -> Iterator[tuple[int, str]]:
        count = 0
        if max(map(text.count, "\r\n")) > MOST_TOKENS:
            raise ValueError(f"the file has more than {MOST_TOKENS:,} lines, which is the limit")
        for line, characters in enumerate(re.split(r"\r\n?|\n", text), 1):
            for match in _TOKEN.finditer(characters):
                if (count := count + 1) > MOST_TOKENS:
                    raise ValueError(f"the file has more than {MOST_TOKENS:,} words, which is the limit")
                if (token := match[0])[0] == "#":
                    continue
                if len(token) > LONGEST_TOKEN:
                    raise ValueError(f"line {line}: a word has over {LONGEST_TOKEN:,} characters, which is the limit")
                yield line, token

    def take(self) -> str:
        taken, (self.line, self.token) = self.token, next(self.tokens, (self.line, ""))
        return taken

    def refuse(self, expected: str) -> ValueError:
        found = repr(self.token[:40]) if self.token else "the end of the file; is it cut off?"
        return ValueError(f"line {self.line}: expected {expected}, but found {found}")

    def fields(self, closer: str, depth: int) -> tuple[Field, ...]:
        if depth > MOST_DEPTH:
            raise ValueError(f"line {self.line}: braces are nested more than {MOST_DEPTH} deep, which is the limit")
        found = []
        while self.token != closer:
            if not self.token.isidentifier():
                raise self.refuse("a field's name" + f" or {closer!r}" * bool(closer))
            line, name = self.line, self.take()
            if self.token == ":":
                self.take()
            elif self.token not in _CLOSERS:
                raise self.refuse(f"':' or '{{' after {name[:40]}")
            if self.token == "[":  # short for repeating the field
                self.take()
                while self.token != "]":
                    found.append(self.field(name, line, depth))
                    if self.token != "]" and self.take() != ",":
                        raise self.refuse("a list with commas")
                self.take()
            else:
                found.append(self.field(name, line, depth))
            if self.token in (",", ";"):
                self.take()
        self.take()
        return tuple(found)

    def field(self, name: str, line: int, depth: int) -> Field:
        if self.token in ("{", "<"):
            return Field(name, line, "", self.fields(_CLOSERS[self.take()], depth + 1))
        if not re.match(r"""[\w.+-]|["'].""", self.token):
            raise self.refuse(f"a value for {name[:40]}")
        words = [self.take()]
        while words[0][0] in "\"'" and len(self.token) > 1 and self.token[0] in "\"'":
            words.append(self.take())
        return Field(name, line, " ".join(words))


def parse(fields: Iterable[Field], schema: Schema) -> Options:
    fields = list(_checked(fields, schema, ""))
    message = message_class(schema)()
    for field in fields:
        try:
            text_format.Parse(str(field), message)
        except (text_format.ParseError, ValueError) as error:
            reason = re.sub(r"""^\d+:\d+ : ('.*?': )?|Message\.[\w.]*\.""", "", str(error))
            raise ValueError(f"line {field.line}: in {field.name}: {reason[:200]}") from None
    return options_of(message, schema)


def _checked(fields: Iterable[Field], schema: Schema, path: str) -> Iterator[Field]:
    """The fields that `schema` has. Any other is refused, unless it cannot matter."""
    seen = set()
    for field in fields:
        if field.name not in schema:
            if field.name in _INERT.split():
                continue
            raise ValueError(f"line {field.line}: the field {path}{field.name} is unknown, and might change the result")
        kind = schema[field.name]
        if field.name in seen and not isinstance(kind, list):
            raise ValueError(f"line {field.line}: the field {path}{field.name} is given twice")
        seen.add(field.name)
        if isinstance(inner := kind[0] if isinstance(kind, list) else kind, Mapping):
            field = field._replace(fields=tuple(_checked(field.fields, inner, f"{path}{field.name}.")))
        yield field


def known(fields: Iterable[Field], schema: Schema) -> Iterator[Field]:
    """The fields that `schema` has, for a place where no other can matter."""
    for field in fields:
        if field.name in schema:
            inner = kind[0] if isinstance(kind := schema[field.name], list) else kind
            yield field._replace(fields=tuple(known(field.fields, inner))) if isinstance(inner, Mapping) else field
