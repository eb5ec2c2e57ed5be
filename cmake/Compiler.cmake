set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
  -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral -Wvla)

# -fno-semantic-interposition lets a library inline its own exported functions.
add_compile_options(-ftree-vectorize -fno-semantic-interposition)
add_link_options(LINKER:-Bsymbolic-functions)

# A warning that a newer compiler invents must not stop a user's build.
if(STEWARD_TESTS)
  add_compile_options(-Werror)
endif()

if(STEWARD_SANITIZE)
  set(sanitizers_address address,undefined)
  set(sanitizers_thread thread)
  set(sanitizers_fuzzer fuzzer-no-link,address,undefined)
  add_compile_options(-fsanitize=${sanitizers_${STEWARD_SANITIZE}} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${sanitizers_${STEWARD_SANITIZE}})
endif()
