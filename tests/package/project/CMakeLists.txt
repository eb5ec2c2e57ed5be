# A user's project. It fetches Steward from STEWARD_URL, or else finds an installed one.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES C)

if(STEWARD_URL)
  include(FetchContent)
  set(TENSORFLOW_ROOT ${MY_TENSORFLOW})
  set(STEWARD_COMMAND ON)
  FetchContent_Declare(steward GIT_REPOSITORY ${STEWARD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(steward)
else()
  find_package(steward 0.1 REQUIRED COMPONENTS ${COMPONENTS})
endif()

add_executable(loop loop.c)
target_link_libraries(loop PRIVATE steward::steward)

add_executable(static_loop loop.c)
target_link_libraries(static_loop PRIVATE steward::static)

if(TARGET steward::tensorflow)
  add_executable(session session.c)
  target_link_libraries(session PRIVATE steward::tensorflow)
endif()
