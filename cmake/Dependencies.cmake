# Finds what the build needs. One error lists all that is missing, since pip and FetchContent install
# none of it, and would otherwise fail once for each package.
include(CheckLanguage)
set(missing "")

set(compiler "${CMAKE_C_COMPILER}")
if(NOT compiler)
  check_language(C)
  set(compiler "${CMAKE_C_COMPILER}")
  # The cache would remember a failure, and keep only the first word of CC="ccache gcc".
  unset(CMAKE_C_COMPILER CACHE)
  unset(CMAKE_C_COMPILER)
endif()
if(compiler)
  enable_language(C)
else()
  list(APPEND missing build-essential)
endif()

find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing pkg-config)
endif()

find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  list(APPEND missing protobuf-c-compiler)
endif()

# Looks for a pkg-config MODULE, or for a LIBRARY to put into a VARIABLE. Where there is no tool to
# look with, the header tells whether the Debian package is there.
function(need package header)
  cmake_parse_arguments(PARSE_ARGV 2 the "" "MODULE;LIBRARY;VARIABLE" "")
  if(the_MODULE AND PKG_CONFIG_FOUND)
    pkg_check_modules(steward_${the_MODULE} QUIET ${the_MODULE})
    set(steward_found "${steward_${the_MODULE}_FOUND}")
  elseif(the_LIBRARY AND compiler)
    find_library(${the_VARIABLE} ${the_LIBRARY})
    set(steward_found "${${the_VARIABLE}}")
  else()
    find_path(steward_found ${header} NO_CACHE)
  endif()
  if(NOT steward_found)
    set(missing ${missing} ${package} PARENT_SCOPE)
  endif()
endfunction()

need(libprotobuf-c-dev protobuf-c/protobuf-c.h LIBRARY protobuf-c VARIABLE PROTOBUF_C_LIBRARY)
need(libisal-dev isa-l/crc.h MODULE libisal)
need(libsnappy-dev snappy-c.h LIBRARY snappy VARIABLE SNAPPY_LIBRARY)
need(libjansson-dev jansson.h MODULE jansson)
need(libpng-dev png.h MODULE libpng)

# The command's data files. The core alone needs none of these packages.
set(reads_data_files OFF)
if((STEWARD_COMMAND AND TENSORFLOW_ROOT) OR STEWARD_TESTS)
  set(reads_data_files ON)
  need(libcsv-dev csv.h LIBRARY csv VARIABLE CSV_LIBRARY)
  need(libzip-dev zip.h MODULE libzip)
  need(zlib1g-dev zlib.h MODULE zlib)
endif()

if(missing)
  list(JOIN missing " " missing)
  # CMake does not wrap a line that is indented.
  message(FATAL_ERROR "Building Steward needs packages that are missing. On Debian or Ubuntu run "
    "this, and elsewhere install their equivalents:\n  sudo apt-get install ${missing}\n")
endif()

find_package(Threads REQUIRED)
pkg_check_modules(CORE_PACKAGES REQUIRED IMPORTED_TARGET libisal jansson libpng)
if(reads_data_files)
  pkg_check_modules(DATA_PACKAGES REQUIRED IMPORTED_TARGET libzip)
endif()
