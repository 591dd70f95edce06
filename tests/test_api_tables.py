"""Holds the API tables to NVIDIA's headers."""

import re
import sys
from pathlib import Path

import pytest

from harness import BUILD, INCLUDE_FLAGS, REPO, compile_c, run

sys.path.insert(0, str(REPO / "schema/api"))
import api_table
from vendor_headers import Headers

TABLES = api_table.load()
HEADERS = Headers([Path(re.sub(r"^-(I|isystem)", "", flag)) for flag in INCLUDE_FLAGS])


def fields(declarations):
    """Each declaration's type, less const and spaces, and its name."""
    result = []
    for text in declarations:
        if match := re.fullmatch(r"\s*(.*?)(\w+)\s*(\[\])?\s*", text, re.S):
            c_type = re.sub(r"\bconst\b|\s", "", match[1]) + ("*" if match[3] else "")
            result += [(c_type, match[2])] if c_type else []
    return result


def row_fields(function):
    return fields(f"{argument.c_type} {argument.name}" for argument in function.parameters)


def cupti_structs():
    """The parameter structs that CUPTI passes, each with the symbol that it is for."""
    text = HEADERS.text("generated_cuda_runtime_api_meta.h") + HEADERS.text("generated_cuda_meta.h")
    for body, name in re.findall(r"\{([^{}]*)\}\s*(\w+)_params;", text):
        yield re.sub(r"_v\d{4,5}$", "", name), f"{name}_params", fields(body.split(";"))


def test_cudnn_rows_have_the_headers_types_and_names():
    prototypes = dict(re.findall(r"CUDNNWINAPI\s+(\w+)\s*\(([^)]*)\)", HEADERS.cudnn_text()))
    rows = [function for function in TABLES.functions if function.library == "cudnn"]
    assert {row.name: row_fields(row) for row in rows} == {
        row.name: fields(prototypes[row.name].split(",")) for row in rows
    }


def test_cuda_rows_have_the_types_and_names_of_cuptis_structs():
    rows = {function.name: function for function in TABLES.functions if function.parameters}
    structs = [(name, each) for name, _, each in cupti_structs() if name in rows]
    assert [(name, row_fields(rows[name])) for name, _ in structs] == structs
    unmatched = {name for name, row in rows.items() if row.library != "cudnn"} - set(dict(structs))
    assert all("hook" in rows[name].flags for name in unmatched), unmatched


def test_generated_offsets_are_the_compilers():
    rows = {function.name: function for function in TABLES.functions}
    checks = [
        f'CHECK("{name}", {index}, {struct}, {field});'
        for name, struct, members in cupti_structs()
        if name in rows and rows[name].parameters
        for index, (_, field) in enumerate(members)
    ]
    source = f"""#include <cupti.h>
        #include <stdio.h>
        #include "schema/api/api.h"
        #define CHECK(name, index, type, field) \\
            if (api_find(name)->arguments[index].offset == offsetof(type, field) && \\
                api_find(name)->arguments[index].passed_width == sizeof ((type *)0)->field) \\
                puts("right"); else puts(name " " #field)
        int main(void) {{ {" ".join(checks)} }}
    """
    program = compile_c(source, REPO / "schema/api/api.c", BUILD / "schema/api_functions.c")
    assert run(program).stdout.splitlines() == ["right"] * len(checks)
    assert len(checks) > 500


@pytest.mark.parametrize("text", ["int", "int n [out a b]", "int* n [sized=x]"])
def test_a_wrong_row_is_refused(text):
    with pytest.raises(ValueError, match="bad"):
        api_table.parse_argument(text, TABLES.types)


def test_the_probe_exports_nothing_that_dlsym_can_find_but_its_injection_hook():
    listing = run("nm", "-D", "--defined-only", BUILD / "recorder/libculprit-probe.so").stdout
    symbols = [line.split()[2] for line in listing.splitlines() if line.split()[1] != "A"]
    assert [name for name in symbols if "@@" in name or "@" not in name] == [
        "InitializeInjection@@CULPRIT"
    ]
    assert "cudnnConvolutionForward@libcudnn.so.9" in symbols
