# Makes the folder `python` of the build one that PYTHONPATH can name. The wheel has the same layout,
# from cmake/Wheel.cmake.
set(package ${PROJECT_BINARY_DIR}/python/steward)

add_library(steward_python MODULE callbacks.c)
target_link_libraries(steward_python PRIVATE steward)
set_target_properties(steward_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/lib)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/steward steward/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/steward/${module} ${package}/${module} SYMBOLIC)
endforeach()

if(STEWARD_COMMAND)
  file(MAKE_DIRECTORY ${package}/bin)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/steward ${package}/bin/steward SYMBOLIC)
endif()
