# Generates the archive steward_protos from proto/*.proto.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB protos CONFIGURE_DEPENDS proto/*.proto)
list(TRANSFORM protos REPLACE ".*/(.*)\\.proto" "${generated}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM sources REPLACE "c$" "h" OUTPUT_VARIABLE headers)

add_custom_command(OUTPUT ${sources} ${headers} DEPENDS ${protos} VERBATIM
  COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}/proto --c_out=${generated} ${protos})

add_library(steward_protos STATIC ${sources} ${headers})
target_compile_options(steward_protos PRIVATE -w)
target_include_directories(steward_protos SYSTEM PUBLIC ${generated})
target_link_libraries(steward_protos PUBLIC ${PROTOBUF_C_LIBRARY})
