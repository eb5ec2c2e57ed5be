"""The headers suit C and C++, and the libraries export what the headers declare."""

import re

import pytest
from package.user import ROOT, VERSION, run
from support.mpi import header_flags

INCLUDE = ROOT / "include"
HEADERS = {str(h.relative_to(INCLUDE)): h.read_text() for h in sorted(INCLUDE.rglob("*.h"))}
ENGINE_HEADERS = ["steward/tensorflow.h", "steward/cluster.h", "steward/sys/server.h"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{INCLUDE}"]
STRICT += [f"-I{ROOT}/tests/support/cuda"]
LANGUAGES = {"c": ["cc", "-std=c11"], "cpp": ["c++", "-std=c++17"]}


def init_macros(text):
    """Each _INIT macro, with its struct."""
    return re.findall(r"^#define (STW_\w+_INIT)\s[^(]*\((?:[^(]*sizeof\()?(\w+)", text, re.M)


def symbols(*arguments):
    lines = run("nm", "--defined-only", "--extern-only", *arguments).splitlines()
    return {line.split()[2] for line in lines if len(line.split()) == 3}


def declared(marker, texts):
    return set(re.findall(rf"^{marker} [^(;]*?(\w+)\(", "".join(texts), re.M))


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_header_compiles_alone(build, language, tmp_path):
    for i, (header, text) in enumerate(HEADERS.items()):
        uses = [f"{struct} a_{struct} = {macro};\n" for macro, struct in init_macros(text)]
        (tmp_path / f"{i}.{language}").write_text(f"#include <{header}>\n" + "".join(uses))
    flags = [*STRICT, *header_flags(build), "-fsyntax-only"]
    assert run(*LANGUAGES[language], *flags, *tmp_path.iterdir()) == ""


def test_cpp_links_every_init_macro_and_gets_the_defaults(build, tmp_path):
    lines = ["#include <cstdio>", *(f"#include <{header}>" for header in HEADERS), "int main() {"]
    for macro, struct in init_macros("".join(HEADERS.values())):
        lines.append(f"if ({macro}.struct_size != sizeof({struct})) return 1;")
    lines.append('std::printf("%d", STW_LOOP_OPTIONS_INIT.keep); }')
    (tmp_path / "main.cpp").write_text("\n".join(lines))
    link = [f"-L{build}", f"-Wl,-rpath,{build}", "-lsteward_tensorflow", "-lsteward"]
    flags = [*STRICT, *header_flags(build)]
    run(*LANGUAGES["cpp"], *flags, "main.cpp", *link, "-Wl,--allow-shlib-undefined", cwd=tmp_path)
    assert run(tmp_path / "a.out") == "5"


def test_the_libraries_export_only_what_is_declared(build):
    public = declared("STW_API", HEADERS.values())
    engine = declared("STW_API", [HEADERS[header] for header in ENGINE_HEADERS])
    shared = declared("STW_SHARED", (path.read_text() for path in ROOT.glob("src/*/*.h")))
    headers = ROOT.glob("src/tensorflow/*.h")
    shared_by_engine = declared("STW_SHARED", (path.read_text() for path in headers))

    def versioned(names, version):
        return {version, *(f"{name}@@{version}" for name in names)}

    def exports(public, shared):
        return versioned(public, "STEWARD_0") | versioned(shared, f"STEWARD_PRIVATE_{VERSION}")

    core = exports(public - engine, shared - shared_by_engine)
    assert symbols("-D", build / "libsteward.so") == core
    assert symbols("-D", build / "libsteward_tensorflow.so") == exports(engine, shared_by_engine)
    assert {name[:4] for name in public | shared} == {"stw_"}


def test_the_library_links_no_mpi_and_no_cuda(build):
    assert not re.search("libmpi|libcuda", run("ldd", build / "libsteward.so"))
    assert not re.search("MPI_|cuda", run("nm", "-D", build / "libsteward.so"))


def test_the_engine_does_not_load_with_the_core_of_another_release(build, tmp_path):
    core = (build / "libsteward.so").read_bytes()
    ours = f"STEWARD_PRIVATE_{VERSION}".encode()
    (tmp_path / "libsteward.so.0").write_bytes(core.replace(ours, ours[:-1] + b"x"))
    error = run(build / "steward-tensorflow", "--version", status=1, LD_LIBRARY_PATH=tmp_path)
    assert f"{ours.decode()}' not found" in error


def test_the_static_core_takes_no_name_of_a_programs(build):
    assert {name[:4] for name in symbols(build / "libsteward.a")} == {"stw_"}
