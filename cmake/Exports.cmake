# Writes the linker's version scripts. STW_API picks the exports, and these hide those that linkers
# and static dependencies would add.
#
# What is marked STW_SHARED is only for Steward's own libraries and programs. It gets a version of
# this release alone, so that the loader refuses to mix the parts of two releases.
function(write_version_script library)
  set(private "")
  foreach(header ${ARGN})
    file(READ ${header} text)
    string(REGEX MATCHALL "\nSTW_SHARED [^(;]*\\(" declarations "${text}")
    list(TRANSFORM declarations REPLACE "^.*[^a-z0-9_](stw_[a-z0-9_]+)\\($" "\\1")
    list(APPEND private ${declarations})
  endforeach()
  file(CONFIGURE OUTPUT ${library}.map @ONLY CONTENT [[
STEWARD_0 { global: stw_*; local: *; };
STEWARD_PRIVATE_@PROJECT_VERSION@ { global: @private@; };
]])
endfunction()

file(GLOB headers CONFIGURE_DEPENDS src/*/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
file(GLOB engine_headers src/tensorflow/*.h)
list(REMOVE_ITEM headers ${engine_headers})
write_version_script(steward ${headers})
write_version_script(steward_tensorflow ${engine_headers})
