# Gives steward::steward and steward::static, and steward::tensorflow where it is installed.
include(${CMAKE_CURRENT_LIST_DIR}/core.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tensorflow.cmake OPTIONAL)

foreach(steward_component IN LISTS steward_FIND_COMPONENTS)
  if(steward_FIND_REQUIRED_${steward_component} AND NOT TARGET steward::${steward_component})
    set(steward_FOUND FALSE)
    set(steward_NOT_FOUND_MESSAGE "Steward was installed without `${steward_component}`.")
  endif()
endforeach()
