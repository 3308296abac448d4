sandfleet_test(scheduler
  SOURCES fairness_test.cpp output_capture_test.cpp program_clock_test.cpp reload_test.cpp rig.cpp run_test.cpp scheduler_test.cpp
          bases_test.cpp
  LIBRARIES sandfleet_scheduler sandfleet_test_support spdlog::spdlog)
