"""Reads the API tables. Every generator starts from `load`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

TABLES = ("common.api", "runtime.api", "driver.api", "cudnn.api")
LINKS = ("array", "limit", "scalar", "reads", "writes")
PATTERN_KINDS = ("ignored", "captures", "entry_points", "passive")


@dataclass(frozen=True)
class ValueType:
    kind: str
    width: int = 8
    detail: str = ""  # an enum's type name, or a handle's class


@dataclass(frozen=True)
class Argument:
    name: str
    c_type: str
    value: ValueType  # of what is pointed to, for outputs and arrays
    is_output: bool = False
    is_extra: bool = False
    role: str = ""
    links: dict[str, str] = field(default_factory=dict)  # keyed by LINKS; names other arguments


@dataclass(frozen=True)
class Function:
    name: str  # the exported symbol
    base: str  # the same, less _ptds or _ptsz
    library: str
    action: str
    flags: tuple[str, ...] = ()
    arguments: tuple[Argument, ...] = ()

    @property
    def parameters(self) -> list[Argument]:
        """The arguments of the C function, without the probe's extras."""
        return [argument for argument in self.arguments if not argument.is_extra]


@dataclass
class Tables:
    functions: list[Function] = field(default_factory=list)
    status_types: dict[str, str] = field(default_factory=dict)  # by library
    versions: dict[str, list[str]] = field(default_factory=dict)  # of symbols, by library
    types: dict[str, ValueType] = field(default_factory=dict)
    constants: dict[str, list[str]] = field(default_factory=dict)  # numbered from 0
    patterns: dict[str, list[str]] = field(default_factory=dict)  # by PATTERN_KINDS


def statements(path: Path) -> Iterator[str]:
    text = re.sub(r"#.*", "", path.read_text())
    return (line for line in re.sub(r"\n +", " ", text).splitlines() if line.strip())


def parse_type(text: str) -> tuple[str, ValueType]:
    kinds = "int|uint|real|pointer|string|dim3|payload|bytes|enum|handle"
    match = re.fullmatch(rf"(.+?) +({kinds})(?: (\w+))?", text)
    if not match:
        raise ValueError(f"bad type: {text}")
    name, kind, detail = match.groups("")
    if kind == "enum":
        return name, ValueType(kind, 4, name.removeprefix("enum "))
    if detail.isdigit():
        return name, ValueType(kind, int(detail))
    return name, ValueType(kind, 8, detail)


def parse_argument(text: str, types: dict[str, ValueType]) -> Argument:
    match = re.fullmatch(r"(.+?) (\w+)(?: \[(.*)\])?", text.strip())
    if not match:
        raise ValueError(f"bad argument: {text}")
    c_type, name, notes = match.groups("")
    words = notes.split()
    links = dict(word.split("=") for word in words if "=" in word)
    roles = [word for word in words if "=" not in word and word != "out"]
    if len(roles) > 1 or not set(links) <= set(LINKS):
        raise ValueError(f"bad notes: {text}")
    if "scalar" in links:
        value = ValueType("real")
    elif "out" in words or "array" in links:
        value = types[c_type.removeprefix("const ").removesuffix("*")]
    elif c_type.endswith("*"):
        value = types.get(c_type, ValueType("pointer"))
    else:
        value = types[c_type]
    return Argument(name, c_type, value, "out" in words, False, "".join(roles), links)


def parse_arguments(text: str, types: dict[str, ValueType]) -> list[Argument]:
    return [parse_argument(each, types) for each in text.split(",") if each.strip()]


def parse_row(
    text: str, library: str, types: dict[str, ValueType], extras: dict[str, str]
) -> Iterator[Function]:
    head, argument_text = text.split(":", 1)
    names, behaviour = head.split()
    base, *variants = names.split("+")
    action, *flags = behaviour.split(".")
    arguments = parse_arguments(argument_text, types)
    taken = {argument.role for argument in arguments}
    for extra in parse_arguments(extras.get(action, ""), types):
        if extra.role not in taken:
            arguments.append(replace(extra, is_extra=True))
    function = Function(base, base, library, action, tuple(flags), tuple(arguments))
    yield function
    for variant in variants:
        yield replace(function, name=f"{base}_{variant}", flags=(*flags, "per_thread"))


def load(folder: Path = Path(__file__).parent) -> Tables:
    tables = Tables(patterns={kind: [] for kind in PATTERN_KINDS})
    extras: dict[str, str] = {}
    library = ""
    for table in TABLES:
        for statement in statements(folder / table):
            keyword, rest = statement.split(" ", 1)
            head, _, tail = rest.partition(":")
            if keyword == "library":
                library, status_type = rest.split()
                tables.status_types[library] = status_type
            elif keyword == "versions":
                tables.versions[library] = rest.split()
            elif keyword == "type":
                tables.types.update([parse_type(rest)])
            elif keyword == "extras":
                extras[head] = tail
            elif keyword == "constants":
                type_name, prefix = head.split()
                tables.constants[type_name] = [prefix + word for word in tail.split()]
            elif keyword in PATTERN_KINDS:
                tables.patterns[keyword] += rest.split()
            else:
                tables.functions += parse_row(statement, library, tables.types, extras)
    return tables
