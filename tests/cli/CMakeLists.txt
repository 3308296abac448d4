add_subdirectory(bench)
add_subdirectory(csv)

sandfleet_test(cli SOURCES flag_numbers_test.cpp LIBRARIES sandfleet_output)
