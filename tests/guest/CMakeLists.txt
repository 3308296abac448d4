sandfleet_test(guest SOURCES frame_test.cpp LIBRARIES sandfleet_frames)
