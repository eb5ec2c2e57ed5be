# Makes the target `tensorflow` from TENSORFLOW_ROOT: a wheel's folder, which calls the library
# libtensorflow_cc, or a prefix with lib/libtensorflow.
set(places PATHS ${TENSORFLOW_ROOT} PATH_SUFFIXES lib include NO_DEFAULT_PATH)
find_library(tensorflow_api NAMES tensorflow libtensorflow_cc.so.2 ${places})
find_library(tensorflow_framework NAMES tensorflow_framework libtensorflow_framework.so.2 ${places})
find_path(tensorflow_headers tensorflow/c/c_api.h ${places})

if(tensorflow_api AND tensorflow_framework AND tensorflow_headers)
  add_library(tensorflow INTERFACE IMPORTED)
  target_include_directories(tensorflow INTERFACE ${tensorflow_headers})
  target_link_libraries(tensorflow INTERFACE ${tensorflow_api} ${tensorflow_framework})
  set(tensorflow_libraries ${tensorflow_api} ${tensorflow_framework})
  cmake_path(GET tensorflow_api PARENT_PATH tensorflow_libdir)
endif()

# Look again next time, in case TENSORFLOW_ROOT has changed.
foreach(found tensorflow_api tensorflow_framework tensorflow_headers)
  unset(${found} CACHE)
endforeach()

if(NOT TARGET tensorflow)
  message(FATAL_ERROR "TENSORFLOW_ROOT is ${TENSORFLOW_ROOT}, which lacks TensorFlow's C library "
    "or its headers. Name the `tensorflow` folder of a wheel, or a prefix with lib/ and include/.")
endif()

# GNU ld takes ten times as long over TensorFlow's symbols, for each program.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=gold STEWARD_HAS_GOLD)
if(STEWARD_HAS_GOLD)
  add_link_options(-fuse-ld=gold)
endif()
