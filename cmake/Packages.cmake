# The Debian packages that scripts/package.sh makes of the components in Install.cmake.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Steward project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# dpkg-shlibdeps must find every library, and would spend half a minute reading TensorFlow's, which
# belong to no package. A small one stands in for them.
set(stand_ins ${PROJECT_BINARY_DIR}/stand-ins)
file(MAKE_DIRECTORY ${stand_ins})
foreach(library ${tensorflow_libraries})
  cmake_path(GET library STEM name)
  file(CREATE_LINK ../libsteward.so ${stand_ins}/${name}.so.2 SYMBOLIC)
endforeach()
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR} ${stand_ins})

# `depends` adds to the system libraries that dpkg-shlibdeps finds.
macro(debian_package component name section depends description)
  list(APPEND CPACK_COMPONENTS_ALL ${component})
  string(TOUPPER ${component} key)
  set(CPACK_DEBIAN_${key}_PACKAGE_NAME ${name})
  set(CPACK_DEBIAN_${key}_PACKAGE_SECTION ${section})
  set(CPACK_DEBIAN_${key}_PACKAGE_DEPENDS "${depends}")
  set(CPACK_DEBIAN_${key}_DESCRIPTION "${description}")
endmacro()

set(same "(= ${PROJECT_VERSION})")
debian_package(library libsteward0 libs ""
  "The core library, which needs no TensorFlow.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SUGGESTS rclone)
debian_package(development libsteward-dev libdevel
  "libsteward0 ${same}, libprotobuf-c-dev, libisal-dev, libjansson-dev, libpng-dev, libsnappy-dev"
  "Headers, the static core, and files for pkg-config and CMake.")
debian_package(command steward science "libsteward0 ${same}"
  "The command. To train and export, it needs steward-tensorflow.")
set(CPACK_DEBIAN_COMMAND_PACKAGE_SUGGESTS steward-tensorflow)

if(TARGET steward_tensorflow)
  debian_package(tensorflow steward-tensorflow science
    "libsteward0 ${same}, steward ${same}, libstdc++6"
    "The TensorFlow engine. TensorFlow itself comes from pip; the command says how.")
  set(CPACK_DEBIAN_TENSORFLOW_PACKAGE_SUGGESTS "libsteward-dev, python3-pip")
endif()

include(CPack)
