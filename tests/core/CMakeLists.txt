sandfleet_test(core SOURCES calendar_test.cpp LIBRARIES sandfleet_calendar)
