sandfleet_test(async
  SOURCES fair_workers_test.cpp pacing_test.cpp
  LIBRARIES sandfleet_async)
