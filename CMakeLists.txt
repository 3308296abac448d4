cmake_minimum_required(VERSION 3.22)
project(sandfleet VERSION 0.1.0 LANGUAGES CXX)

option(SANDFLEET_TESTS "Build the C++ tests" OFF)
option(SANDFLEET_SANITIZE "Build the daemon and the tests with ASan and UBSan" OFF)
option(SANDFLEET_FUZZ "With those two and clang, link the fuzzers" OFF)
option(SANDFLEET_WERROR "Treat warnings as errors" OFF)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

set(folders core os async net guest pool cost_model store report backends images worker scheduler
            services api daemon cli)
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

if(SANDFLEET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/build_time.cmake)
