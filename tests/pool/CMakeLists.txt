sandfleet_test(pool SOURCES dispatch_test.cpp start_backoff_test.cpp LIBRARIES sandfleet_pool)
