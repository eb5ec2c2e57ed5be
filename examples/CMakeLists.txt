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
