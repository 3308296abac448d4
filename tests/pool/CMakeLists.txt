sandfleet_test(pool
  SOURCES dispatch_test.cpp memory_plan_test.cpp pool_shares_test.cpp route_test.cpp simulation_test.cpp
          sizer_test.cpp start_backoff_test.cpp base_dispatch_test.cpp zygote_shares_test.cpp
  LIBRARIES sandfleet_pool)
