"""What a piece of code names, read from its instructions."""

import dis
import functools
import operator
import types
from typing import NamedTuple


class Names(NamedTuple):
    variables: set[str]  # global or built in
    attributes: set[str]
    strings: set[str]
    imports: set[tuple[int, str]]  # the number of leading dots, and the name
    operations: set[str]  # the instructions' names, and "==" if two values that are not literals are compared


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> Names:
    """It includes the functions and comprehensions that are defined inside `code`."""
    found = Names(set(), set(), set(), set(), set())
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for number, instruction in enumerate(instructions):
        operation, value = instruction.opname, instruction.argval
        found.operations.add(operation)
        is_equality = operation == "CONTAINS_OP" or (operation == "COMPARE_OP" and value in ("==", "!="))
        if is_equality and instructions[number - 1].opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
            found.operations.add("==")
        if operation == "IMPORT_NAME":
            found.imports.add((instructions[number - 2].argval, value))
        elif instruction.opcode in dis.hasname:
            (found.variables if operation.endswith(("GLOBAL", "GLOBALS", "NAME")) else found.attributes).add(value)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            found = Names(*map(operator.or_, found, names_in(constant)))
        found.strings.update(s for s in (constant if type(constant) is tuple else [constant]) if type(s) is str)
    return found
