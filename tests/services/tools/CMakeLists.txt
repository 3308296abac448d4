sandfleet_test(tools SOURCES rules_test.cpp LIBRARIES Boost::url fmt::fmt sandfleet_base64 sandfleet_tool_rules)
