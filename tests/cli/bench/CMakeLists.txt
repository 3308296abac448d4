sandfleet_test(bench
  SOURCES input_test.cpp load_test.cpp schedule_test.cpp summary_test.cpp
  LIBRARIES sandfleet_bench sandfleet_async)

add_test(NAME benchmark_harness COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/harness_test.py)
