sandfleet_test(sandboxes
  SOURCES ended_sandboxes_test.cpp lifetime_test.cpp long_lived_sandbox_test.cpp process_notes_test.cpp
          record_queue_test.cpp sandbox_record_test.cpp
  LIBRARIES sandfleet_frames sandfleet_os sandfleet_sandboxes sandfleet_test_rig)
target_compile_definitions(sandboxes_test PRIVATE SANDFLEET_STORED_RECORD="${CMAKE_CURRENT_SOURCE_DIR}/record.cbor")
