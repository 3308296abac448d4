sandfleet_test(runs SOURCES output_capture_test.cpp run_test.cpp LIBRARIES sandfleet_test_rig)
