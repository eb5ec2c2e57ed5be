# Files are found by name:
#   */NAME_test.c       a cmocka test of the core
#   */NAME_tf_test.c    one that needs TensorFlow
#   programs/NAME.c     a program that pytest runs; NAME_tf.c needs TensorFlow
#   mpi/NAME.c          one that it runs under mpirun
#   fixtures/NAME.py    writes models into the folder that it is given, for fixture("NAME/...")
#   fuzz/NAME_fuzz.c    a libFuzzer target
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

set(python ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python)
set(fixtures ${PROJECT_BINARY_DIR}/fixtures)

# The names of the tests that `make test-repeat` repeats.
set(threaded "thread|background|lifecycle|coordinat|queue_runner|supervisor|monitored|guard|looper|^loop_test|writer")

file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${sources})
target_include_directories(test_support PUBLIC . support/cuda)
target_compile_definitions(test_support PRIVATE STEWARD_FIXTURES="${fixtures}")
target_link_libraries(test_support PUBLIC steward_static steward_internals PkgConfig::CMOCKA)

if(TARGET steward_tensorflow)
  file(GLOB sources CONFIGURE_DEPENDS support/tensorflow/*.c)
  add_library(tensorflow_test_support STATIC ${sources})
  target_link_libraries(tensorflow_test_support PUBLIC steward_tensorflow_static test_support)

  file(GLOB scripts CONFIGURE_DEPENDS fixtures/*.py)
  file(GLOB_RECURSE helper CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/steward_keras/*.py)
  foreach(script ${scripts})
    cmake_path(GET script STEM name)
    add_custom_command(OUTPUT ${fixtures}/${name}.done VERBATIM
      DEPENDS ${script} ${helper} support/signatures.py
      COMMAND ${CMAKE_COMMAND} -E rm -rf ${fixtures}/${name}
      COMMAND ${CMAKE_COMMAND} -E make_directory ${fixtures}/${name}
      COMMAND ${CMAKE_COMMAND} -E env
        PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}/support
        ${PROJECT_SOURCE_DIR}/scripts/quietly.sh ${python} ${script} ${fixtures}/${name}
      COMMAND ${CMAKE_COMMAND} -E touch ${fixtures}/${name}.done)
    add_custom_target(${name}_fixtures ALL DEPENDS ${fixtures}/${name}.done)
  endforeach()
endif()

file(GLOB sources CONFIGURE_DEPENDS */*_test.c programs/*.c fuzz/*_fuzz.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  set(support test_support)
  if(name MATCHES "_tf(_test)?$")
    set(support tensorflow_test_support)
  endif()

  if(NOT TARGET ${support})
    continue()
  elseif(NOT name MATCHES "_fuzz$")
    add_executable(${name} ${source})
  elseif(STEWARD_SANITIZE STREQUAL fuzzer)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source}) # so that it keeps compiling, and is linted
  endif()
  if(source MATCHES "/data/[^/]+$" OR name MATCHES "^(data_tool|(csv|dataset|idx|npy)_fuzz)$")
    target_link_libraries(${name} PRIVATE steward_data)
  endif()
  target_link_libraries(${name} PRIVATE ${support})

  if(name MATCHES "_test$")
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
      "TF_CPP_MIN_LOG_LEVEL=3;LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/lsan.supp")
    if(name MATCHES "${threaded}")
      set_tests_properties(${name} PROPERTIES LABELS threaded)
    endif()
  endif()
endforeach()

# Without OpenCL this is left out, and its tests fail.
if(TARGET opencl_device)
  add_executable(opencl_trainer device/opencl_trainer.c)
  target_compile_definitions(opencl_trainer PRIVATE _GNU_SOURCE)
  target_link_libraries(opencl_trainer PRIVATE opencl_device)
endif()

# Without MPI these are left out, and their tests fail.
if(MPI_C_FOUND)
  add_custom_target(mpi_programs)
  add_dependencies(mpi_programs perceptron_mpi steward_command)
  file(GLOB sources CONFIGURE_DEPENDS mpi/*.c)
  foreach(source ${sources})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
    target_link_libraries(${name} PRIVATE steward MPI::MPI_C)
    add_dependencies(mpi_programs ${name})
  endforeach()
endif()
