sandfleet_library(test_rig SOURCES rig.cpp PUBLIC sandfleet_runs sandfleet_test_support spdlog::spdlog GTest::gmock)

sandfleet_test(scheduler
  SOURCES bases_test.cpp dormancy_test.cpp fairness_test.cpp overdue_lease_test.cpp program_clock_test.cpp
          reload_test.cpp scheduler_test.cpp
  LIBRARIES sandfleet_test_rig)
