sandfleet_test(async
  SOURCES fair_thread_pool_test.cpp pacing_test.cpp
  LIBRARIES sandfleet_async)
