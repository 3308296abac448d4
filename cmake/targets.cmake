# Declares the library sandfleet_NAME. One a folder, so that the linker enforces who may call whom.
function(sandfleet_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(sandfleet_${name} STATIC ${arg_SOURCES})
  target_link_libraries(sandfleet_${name} PUBLIC sandfleet_host_options ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Declares the GoogleTest binary NAME_test. Its property tests are seeded, so a failure repeats.
function(sandfleet_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gtest_main GTest::gmock rapidcheck)
  gtest_discover_tests(${name}_test DISCOVERY_TIMEOUT 60 PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 300)
endfunction()
