# The examples link the shared libraries and see the public headers alone, as a user's program does.
find_package(ZLIB REQUIRED)
add_library(fashion_mnist STATIC fashion_mnist.c)
target_link_libraries(fashion_mnist PUBLIC steward PRIVATE ZLIB::ZLIB)

function(steward_example name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

steward_example(perceptron fashion_mnist m)
steward_example(language_model steward m)

if(MPI_C_FOUND)
  steward_example(perceptron_mpi fashion_mnist MPI::MPI_C m)
endif()

if(TARGET steward_tensorflow)
  steward_example(custom_hook steward_tensorflow fashion_mnist m)
  steward_example(train_keras_model steward_tensorflow fashion_mnist)
  steward_example(supervisor_csv steward_tensorflow)
  steward_example(train_on_cluster steward_tensorflow fashion_mnist)
endif()

find_package(OpenCL QUIET)
if(OpenCL_FOUND)
  add_library(opencl_device STATIC opencl_device.c)
  target_include_directories(opencl_device PUBLIC .)
  target_link_libraries(opencl_device PUBLIC steward OpenCL::OpenCL)
endif()

# Only with the tests, so that a broken toolkit cannot stop an install.
find_program(NVCC nvcc)
if(NVCC AND STEWARD_TESTS AND NOT STEWARD_SANITIZE)
  add_custom_command(OUTPUT regression_cuda VERBATIM
    DEPENDS regression_cuda.cu ${PROJECT_SOURCE_DIR}/include/steward/cuda.h steward
    COMMAND ${NVCC} -std=c++17 -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror
      -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/regression_cuda.cu
      -L${PROJECT_BINARY_DIR} -Xlinker -rpath,${PROJECT_BINARY_DIR} -lsteward -o regression_cuda)
  add_custom_target(cuda_example ALL DEPENDS regression_cuda)
elseif(STEWARD_TESTS AND NOT STEWARD_SANITIZE)
  message(STATUS "There is no nvcc, so the CUDA example is not compiled")
endif()
