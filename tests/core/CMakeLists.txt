sandfleet_test(core
  SOURCES base64_test.cpp calendar_test.cpp egress_rules_test.cpp
  LIBRARIES fmt::fmt sandfleet_base64 sandfleet_calendar)
