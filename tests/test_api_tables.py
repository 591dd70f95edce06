"""Holds the API tables to NVIDIA's headers."""

import ctypes
import re
from pathlib import Path

import pytest

import api_table
from harness import BUILD, CUDNN_DIR, INCLUDE_FLAGS, REPO, compile_c, run
from scripts import coverage
from tests.versions import cudnn_folder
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
    text = text.replace("cudaKernelNodeAttr", "cudaLaunchAttribute")  # macros in driver_types.h
    for body, name in re.findall(r"\{([^{}]*)\}\s*(\w+)_params;", text):
        yield re.sub(r"_v\d{4,5}$", "", name), f"{name}_params", fields(body.split(";"))


def rows_of(library, major=9):
    return [row for row in TABLES.functions if row.library == library and major in row.majors]


def prototypes(text):
    found = re.findall(r"WINAPI\s+(\w+)\s*\(([^)]*)\)", re.sub(r"(?m)^\s*#.*", "", text))

    def plain(each):
        each = re.sub(r"\bunsigned\b(?! (int|long|char))", "unsigned int", each)
        return each.replace("cudaDataType_t", "cudaDataType")

    return {name: fields(plain(each).split(",")) for name, each in found}


@pytest.mark.parametrize("major", [7, 8, 9])
def test_every_export_of_cudnn_has_a_row(major):
    library = next(cudnn_folder(major).glob(f"lib*/libcudnn.so.{major}"), None)
    listing = run("nm", "-D", "--defined-only", library or CUDNN_DIR / "libcudnn.so.9").stdout
    exports = set(re.findall(r" T (cudnn\w+)", listing))
    listed = {row.name for row in rows_of("cudnn", major)}
    assert exports <= listed <= exports | {"cudnnBackendCreateCudaGraph"}  # which 9.2 has


@pytest.mark.parametrize("major", [7, 8, 9])
def test_the_enum_values_that_a_release_lacks_are_those_not_in_its_headers(major):
    headers = Headers([cudnn_folder(major) / "include", *HEADERS.folders])
    minor = re.search(r"#define CUDNN_MINOR (\d+)", headers.cudnn_text())[1]
    release, its_enums, newest = 100 * major + int(minor), headers.enums(), HEADERS.enums()
    used = {value.detail for value in TABLES.types.values() if value.kind == "enum"}
    for name in used & set(its_enums) & set(newest) - {"cudnnStatus_t"}:
        assert its_enums[name].items() <= newest[name].items()
        later = (each for each in TABLES.additions if each.lacked_by >= release)
        lacking = {value for each in later if each.type_name == name for value in each.values}
        assert set(newest[name]) - lacking == set(its_enums[name]), name


@pytest.mark.parametrize("library", ["cudnn", "cublas", "cublaslt"])
def test_rows_have_the_headers_types_and_names(library):
    declared = prototypes(HEADERS.text_of(library))
    rows = [row for row in rows_of(library) if "by_name" not in row.flags]
    assert {row.name: row_fields(row) for row in rows} == {
        row.name: declared[row.name] for row in rows
    }


@pytest.mark.parametrize("major", [7, 8])
def test_rows_have_the_types_of_older_headers(major):
    def types(pairs):
        return [c_type.replace("cudnnRNNPaddingMode_t", "unsignedint") for c_type, _ in pairs]

    declared = prototypes(Headers([cudnn_folder(major) / "include"]).cudnn_text())
    rows = [row for row in rows_of("cudnn", major) if "by_name" not in row.flags]
    assert {row.name: types(row_fields(row)) for row in rows} == {
        row.name: types(declared[row.name]) for row in rows
    }


def test_a_structs_row_has_its_size():
    sized = {name: value.width for name, value in TABLES.types.items() if value.kind == "bytes"}
    del sized["bytes"]
    prints = "".join(f'printf("%zu\\n", sizeof({name}));' for name in sized)
    includes = "".join(f"#include <{name}.h>\n" for name in ("cublasLt", "cudnn", "stdio"))
    program = compile_c(f"{includes}int main(void) {{ {prints} }}")
    assert run(program).stdout.split() == [str(width) for width in sized.values()]


def test_cuda_rows_have_the_types_and_names_of_cuptis_structs():
    rows = {function.name: function for function in TABLES.functions if function.parameters}
    structs = [(name, each) for name, _, each in cupti_structs() if name in rows]
    # CUPTI gives this one's first parameter another name than in the plain form.
    del rows["cuGraphLaunch_ptsz"]
    structs = [(name, each) for name, each in structs if name in rows]
    assert [(name, row_fields(rows[name])) for name, _ in structs] == structs
    unmatched = {name for name, row in rows.items() if row.library in ("runtime", "driver")} - set(
        dict(structs)
    )
    only_in_cuda_12 = {"cudaStreamGetCaptureInfo_v2", "cudaStreamGetCaptureInfo_v2_ptsz"}
    assert {name for name in unmatched if "hook" not in rows[name].flags} == only_in_cuda_12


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


def test_the_probe_exports_nothing_of_cudas_that_dlsym_can_find():
    listing = run("nm", "-D", "--defined-only", BUILD / "recorder/libculprit-probe.so").stdout
    symbols = [line.split()[2] for line in listing.splitlines() if line.split()[1] != "A"]
    visible = [name for name in symbols if "@@" in name or "@" not in name]
    libc = ctypes.CDLL("libc.so.6")
    assert [name for name in visible if not hasattr(libc, name)] == [
        "InitializeInjection@@CULPRIT",
        "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
        "culprit_attach_ptx@@CULPRIT",
        "culprit_control",
    ]
    assert "cudnnConvolutionForward@libcudnn.so.9" in symbols


def test_the_coverage_page_is_up_to_date():
    assert coverage.PAGE.read_text() == coverage.page(BUILD), "run ./dev coverage"
