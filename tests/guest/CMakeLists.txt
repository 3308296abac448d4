sandfleet_test(guest
  SOURCES adoption_test.cpp dns_message_test.cpp frame_test.cpp sealed_stream_test.cpp stand_ins_test.cpp
          tcp_segment_test.cpp
  LIBRARIES sandfleet_frames sandfleet_guest_network sandfleet_os sandfleet_sealed_message)
add_dependencies(guest_test sandfleet_guest)
target_compile_definitions(guest_test PRIVATE SANDFLEET_GUEST_PATH="$<TARGET_FILE:sandfleet_guest>")
