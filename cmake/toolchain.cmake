set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Most of a source's time goes to templates that its neighbours use too, so each library is compiled as one batch.
option(CMAKE_UNITY_BUILD "Compile sources in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2")
if(NOT CMAKE_BUILD_TYPE AND NOT SANDFLEET_SANITIZE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Looked for once: if scripts/test installs ccache after scripts/start has built, using it would compile all again.
if(NOT DEFINED CCACHE)
  find_program(CCACHE ccache)
endif()
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these two, ccache caches nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
  add_compile_options($<$<AND:$<CXX_COMPILER_ID:GNU>,$<BOOL:${CMAKE_UNITY_BUILD}>>:-fpch-preprocess>)
endif()
find_program(MOLD mold)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -fstack-protector-strong)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-mismatched-new-delete) # A false alarm on every Asio coroutine that g++ inlines.
  add_compile_options(-Wno-subobject-linkage) # It takes the sources of a batch for headers.
  add_compile_options(-Wno-maybe-uninitialized) # A false alarm in std::optional and date.h, when optimising.
  if(CMAKE_UNITY_BUILD)
    add_compile_options(--param=ggc-min-heapsize=600000) # In KiB. g++ collects its garbage at twice this size.
    add_compile_options(-Wno-stringop-overflow) # A precompiled header loses the pragmas that hide a false alarm.
  endif()
endif()
if(SANDFLEET_WERROR)
  add_compile_options(-Werror)
endif()

# For all that runs on the host. What runs in a sandbox is static or loaded by Python, so it cannot be sanitized.
add_library(sandfleet_host_options INTERFACE)
# CMake would give libraries -fPIC and programs -fPIE, and one precompiled header cannot serve both.
target_compile_options(sandfleet_host_options INTERFACE -fPIE)
if(MOLD)
  target_link_options(sandfleet_host_options INTERFACE -fuse-ld=mold)
endif()
if(SANDFLEET_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(sandfleet_host_options INTERFACE ${sanitizers} -g1 -fno-omit-frame-pointer)
  target_compile_definitions(sandfleet_host_options INTERFACE _GLIBCXX_ASSERTIONS)
  # A sanitized program has so many relocations that applying them would be a third of its start.
  target_link_options(sandfleet_host_options INTERFACE ${sanitizers} -no-pie)
else()
  target_link_options(sandfleet_host_options INTERFACE -pie) # Not every distribution's compiler does this unasked.
endif()
if(SANDFLEET_FUZZ)
  target_compile_options(sandfleet_host_options INTERFACE -O1 -fsanitize=fuzzer-no-link)
endif()
