set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Most of a source's time goes to Asio's and the JSON library's headers, so a library's sources are compiled in batches.
option(CMAKE_UNITY_BUILD "Compile sources in batches" ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2")
if(NOT CMAKE_BUILD_TYPE AND NOT SANDFLEET_SANITIZE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
find_program(MOLD mold)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -fstack-protector-strong)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-mismatched-new-delete) # A false alarm on every Asio coroutine that g++ inlines.
  add_compile_options(-Wno-subobject-linkage) # It takes the sources of a batch for headers.
endif()
if(SANDFLEET_WERROR)
  add_compile_options(-Werror)
endif()

# For all that runs on the host. What runs in a sandbox is static or loaded by Python, so it cannot be sanitized.
add_library(sandfleet_host_options INTERFACE)
if(MOLD)
  target_link_options(sandfleet_host_options INTERFACE -fuse-ld=mold)
endif()
if(SANDFLEET_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(sandfleet_host_options INTERFACE ${sanitizers} -g1 -fno-omit-frame-pointer)
  target_compile_definitions(sandfleet_host_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(sandfleet_host_options INTERFACE ${sanitizers})
endif()
if(SANDFLEET_FUZZ)
  target_compile_options(sandfleet_host_options INTERFACE -O1 -fsanitize=fuzzer-no-link)
endif()
