sandfleet_test(sandboxes
  SOURCES ended_sandboxes_test.cpp long_lived_sandbox_test.cpp
  LIBRARIES sandfleet_sandboxes sandfleet_test_rig)
