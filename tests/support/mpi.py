"""The MPI that CMake found for a build."""

import re


def setting(build, name):
    found = re.search(rf"^{name}:\w+=(/.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    assert found, f"{build} was built without MPI: run scripts/install-packages.sh mpi, and build"
    return found[1]


def header_flags(build):
    """For <mpi.h>, without the C++ bindings, which need a library of their own."""
    folder = setting(build, "MPI_C_HEADER_DIR")
    return ["-isystem", folder, "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
