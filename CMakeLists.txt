cmake_minimum_required(VERSION 3.21)

file(STRINGS include/steward/api.h version REGEX "^#define STW_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
# Dependencies.cmake enables C, so that it can list a missing compiler with the rest.
project(steward VERSION ${version} LANGUAGES NONE
  DESCRIPTION "Keeps machine-learning training runs alive")

set(TENSORFLOW_ROOT "" CACHE PATH "TensorFlow's wheel folder or prefix; empty for the core alone")
set(STEWARD_SANITIZE "" CACHE STRING "address (with undefined), thread, or fuzzer (with address)")
option(STEWARD_COMMAND "Build the steward command" ${PROJECT_IS_TOP_LEVEL})
option(STEWARD_TESTS "Build the tests, and treat warnings as errors" OFF)
option(STEWARD_FOR_WHEEL "Build and install only the wheel's parts; pyproject.toml sets it" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

include(cmake/Dependencies.cmake)
include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Exports.cmake)
include(cmake/Protos.cmake)

# Makes the shared library `name` and the archive `name_static` from the sources of these folders.
function(steward_library name)
  list(TRANSFORM ARGN REPLACE ".+" "src/\\0/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name}_objects OBJECT ${sources})
  target_link_libraries(${name}_objects PRIVATE steward_internals)

  add_library(${name} SHARED $<TARGET_OBJECTS:${name}_objects>)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  target_link_options(${name} PRIVATE
    LINKER:--as-needed LINKER:--version-script=${PROJECT_BINARY_DIR}/${name}.map)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${PROJECT_BINARY_DIR}/${name}.map)
  add_library(${name}_static STATIC $<TARGET_OBJECTS:${name}_objects>)
  set_target_properties(${name}_static PROPERTIES OUTPUT_NAME ${name})
  foreach(library ${name} ${name}_static)
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:steward_internals>)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  endforeach()
endfunction()

# What Steward's own sources, and tests of them, compile against.
add_library(steward_internals INTERFACE)
target_include_directories(steward_internals INTERFACE include src)
target_compile_definitions(steward_internals INTERFACE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(steward_internals INTERFACE
  steward_protos PkgConfig::CORE_PACKAGES ${SNAPPY_LIBRARY} Threads::Threads m ${CMAKE_DL_LIBS})

steward_library(steward base format state summary group remote checkpoint lifecycle session hooks
  monitored supervisor loop)
target_sources(steward_static PRIVATE $<TARGET_OBJECTS:steward_protos>)
add_library(steward::steward ALIAS steward)
add_library(steward::static ALIAS steward_static)

if(reads_data_files)
  file(GLOB sources CONFIGURE_DEPENDS src/data/*.c)
  add_library(steward_data STATIC ${sources})
  target_link_libraries(steward_data PRIVATE
    steward_internals PkgConfig::DATA_PACKAGES ${CSV_LIBRARY})
endif()

if(TENSORFLOW_ROOT)
  include(cmake/TensorFlow.cmake)
  steward_library(steward_tensorflow tensorflow tensorflow/cluster tensorflow/keras
    tensorflow/resume)
  target_link_libraries(steward_tensorflow_objects PRIVATE tensorflow)
  target_link_libraries(steward_tensorflow PUBLIC steward PRIVATE tensorflow)
  target_link_libraries(steward_tensorflow_static PUBLIC steward_static tensorflow)
  add_library(steward::tensorflow ALIAS steward_tensorflow)
endif()

# An installed Steward looks for TensorFlow's libraries in the `tensorflow` folder of this one.
set(private_libdir ${CMAKE_INSTALL_LIBDIR}/steward)

if(STEWARD_COMMAND)
  add_subdirectory(src/cli)
endif()

if(STEWARD_FOR_WHEEL)
  include(cmake/Wheel.cmake)
  return()
endif()

include(cmake/Install.cmake)

if(PROJECT_IS_TOP_LEVEL)
  # Only an example, a benchmark and the tests use MPI. MPI_EXECUTABLE_SUFFIX picks one of several.
  find_package(MPI QUIET COMPONENTS C)
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(python)
  include(cmake/Packages.cmake)
endif()

if(STEWARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
