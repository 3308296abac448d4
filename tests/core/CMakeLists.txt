sandfleet_test(core
  SOURCES base64_test.cpp calendar_test.cpp egress_rules_test.cpp verbatim_json_test.cpp
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json sandfleet_base64 sandfleet_calendar)
