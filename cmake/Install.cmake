# What `cmake --install` installs. Files find each other by relative paths, so the prefix may be
# chosen then, or moved later. Each component but `tensorflow_copy` is a Debian package.
include(CMakePackageConfigHelpers)

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/steward)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

function(install_pkgconfig name component)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${pkgconfig_dir} COMPONENT ${component})
endfunction()

function(install_program target component)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS ${target} COMPONENT ${component})
endfunction()

# ---- The core ----

set_target_properties(steward_static PROPERTIES EXPORT_NAME static)
target_link_libraries(steward_static INTERFACE
  "$<INSTALL_INTERFACE:protobuf-c;isal;jansson;png;snappy;pthread;m>")
install(TARGETS steward steward_static EXPORT core
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE COMPONENT development
  REGEX "/(tensorflow|cluster|server)\\.h$" EXCLUDE)

install_pkgconfig(steward development)
install(EXPORT core NAMESPACE steward:: DESTINATION ${cmake_dir} COMPONENT development)
write_basic_package_version_file(steward-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/steward-config.cmake ${PROJECT_BINARY_DIR}/steward-config-version.cmake
  DESTINATION ${cmake_dir} COMPONENT development)

if(TARGET steward_command)
  install_program(steward_command command)
  install(FILES man/steward.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT command)
  install(FILES completions/steward.bash RENAME steward
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT command)
endif()

if(NOT TARGET steward_tensorflow)
  return()
endif()

# ---- What needs TensorFlow ----

set_target_properties(steward_tensorflow PROPERTIES
  EXPORT_NAME tensorflow INSTALL_RPATH "$ORIGIN;$ORIGIN/steward/tensorflow")
install(TARGETS steward_tensorflow EXPORT tensorflow LIBRARY COMPONENT tensorflow)
install(FILES include/steward/tensorflow.h include/steward/cluster.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/steward COMPONENT tensorflow)
install(FILES include/steward/sys/server.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/steward/sys COMPONENT tensorflow)
install_pkgconfig(steward-tensorflow tensorflow)
install(EXPORT tensorflow NAMESPACE steward:: DESTINATION ${cmake_dir} COMPONENT tensorflow)

if(TARGET steward-tensorflow)
  install_program(steward-tensorflow tensorflow)
endif()

# The TensorFlow that `make` downloaded goes with the checkout, so it is copied. One that the user
# named is used where it is.
file(REAL_PATH ${PROJECT_SOURCE_DIR}/.deps/tensorflow downloaded)
file(REAL_PATH ${tensorflow_libdir} used)
if(used STREQUAL downloaded)
  install(FILES ${tensorflow_libraries} ${tensorflow_libdir}/THIRD_PARTY_NOTICES.txt
    ${tensorflow_libdir}/include/LICENSE
    DESTINATION ${private_libdir}/tensorflow COMPONENT tensorflow_copy)
else()
  set_target_properties(steward_tensorflow PROPERTIES INSTALL_RPATH
    "$ORIGIN;${tensorflow_libdir};$ORIGIN/steward/tensorflow")
endif()
