# What keeps the build short, beside the batches of toolchain.cmake. Included last, as it adjusts the folders' targets.

# These libraries loop over traces, forecasts and large texts, so a release compiles them with -O2, as it does guest/.
# All other code spends its time in the kernel, SQLite or libcurl. It gets -O1, which compiles about a quarter faster.
set(computing_libraries base64 calendar core cost_model csv digest json_text os pool)
list(TRANSFORM computing_libraries PREPEND sandfleet_)

# Appends the compiled targets of FOLDER and its subfolders, but for guest/, to the list RESULT.
function(append_host_targets folder result)
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  list(REMOVE_ITEM subfolders ${PROJECT_SOURCE_DIR}/guest)
  foreach(subfolder IN LISTS subfolders)
    append_host_targets(${subfolder} ${result})
  endforeach()
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "INTERFACE_LIBRARY|UTILITY")
      list(APPEND ${result} ${target})
    endif()
  endforeach()
  set(${result} ${${result}} PARENT_SCOPE)
endfunction()

sandfleet_library(precompiled
  SOURCES cmake/precompiled.cpp
  PUBLIC sandfleet_async fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog)

append_host_targets(${PROJECT_SOURCE_DIR} other_targets)
list(REMOVE_ITEM other_targets ${computing_libraries})

if(CMAKE_BUILD_TYPE STREQUAL Release)
  foreach(target IN LISTS other_targets)
    target_compile_options(${target} PRIVATE -O1)
  endforeach()
  # The linker keeps the first copy of each template and inline function, so the copies with -O2 must come first.
  foreach(library IN LISTS computing_libraries)
    target_link_options(sandfleet PRIVATE LINKER:--whole-archive,$<TARGET_FILE:${library}>,--no-whole-archive)
  endforeach()
  target_link_libraries(sandfleet PRIVATE ${computing_libraries})
endif()

# g++ takes a precompiled header only with the options that made it, which leaves out the computing libraries.
# scripts/lint turns the batches off, and gets no precompiled header: clang's tools cannot read one from g++.
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_precompile_headers(sandfleet_precompiled PRIVATE cmake/precompiled.hpp)
  list(REMOVE_ITEM other_targets sandfleet_precompiled sandfleet_async)
  foreach(target IN LISTS other_targets)
    target_link_libraries(${target} PRIVATE sandfleet_precompiled)
    target_precompile_headers(${target} REUSE_FROM sandfleet_precompiled)
  endforeach()
endif()
