add_library(bench_support STATIC bench.c machine.c)
target_compile_definitions(bench_support PUBLIC _GNU_SOURCE)
target_link_libraries(bench_support PUBLIC steward)

add_executable(bench_loop bench_loop.c)
target_link_libraries(bench_loop PRIVATE bench_support)

if(MPI_C_FOUND)
  add_executable(bench_ranks bench_ranks.c)
  target_link_libraries(bench_ranks PRIVATE bench_support MPI::MPI_C)
endif()

if(TARGET steward_tensorflow)
  add_executable(bench_session bench_session.c)
  target_link_libraries(bench_session PRIVATE bench_support steward_tensorflow tensorflow)
endif()
