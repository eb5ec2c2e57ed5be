# What the wheel holds beside its Python files: one library, and the command.
#
# The core and the package's callbacks are one library, with a name of its own. So no installed
# libsteward can stand in for it, whether by LD_LIBRARY_PATH or by being loaded first.
target_sources(steward PRIVATE python/callbacks.c)
set_target_properties(steward PROPERTIES OUTPUT_NAME steward_python)
set_property(TARGET steward PROPERTY VERSION)
set_property(TARGET steward PROPERTY SOVERSION)

# The old tag, RPATH, is searched before LD_LIBRARY_PATH.
target_link_options(steward_command PRIVATE LINKER:--disable-new-dtags)
set_target_properties(steward_command PROPERTIES INSTALL_RPATH $ORIGIN/../lib)

# For a source install against libraries outside the system's folders, such as conda's.
set_target_properties(steward steward_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS steward steward_command
  LIBRARY DESTINATION steward/lib RUNTIME DESTINATION steward/bin)
