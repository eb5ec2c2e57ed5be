# Both programs have every subcommand; command.h says how they share the work.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/hand_over\\.c$")
# These tell a Keras checkpoint's weights apart, and need no TensorFlow.
list(APPEND sources ../tensorflow/pool.c ../tensorflow/keras/identity.c ../tensorflow/keras/infer.c
  ../tensorflow/keras/names.c)
add_library(steward_subcommands OBJECT ${sources})
target_include_directories(steward_subcommands PUBLIC ..)
target_compile_definitions(steward_subcommands PUBLIC _GNU_SOURCE _FILE_OFFSET_BITS=64)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
target_link_libraries(steward_subcommands PUBLIC steward steward_protos PkgConfig::JANSSON m)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_executable(steward_command hand_over.c)
set_target_properties(steward_command PROPERTIES OUTPUT_NAME steward)
target_link_libraries(steward_command PRIVATE steward_subcommands)
file(STRINGS ${PROJECT_SOURCE_DIR}/requirements.txt wheel REGEX "^tensorflow")
target_compile_definitions(steward_command PRIVATE
  STEWARD_PRIVATE_LIBDIR="${private_libdir}" STEWARD_TENSORFLOW_WHEEL="${wheel}"
  STEWARD_FOR_WHEEL=$<BOOL:${STEWARD_FOR_WHEEL}>)
add_executable(steward::command ALIAS steward_command)

if(TARGET steward_tensorflow)
  file(GLOB sources CONFIGURE_DEPENDS tensorflow/*.c)
  add_executable(steward-tensorflow ${sources})
  target_link_libraries(steward-tensorflow PRIVATE
    steward_subcommands steward_tensorflow steward_data steward_internals)
  add_dependencies(steward_command steward-tensorflow)
endif()
