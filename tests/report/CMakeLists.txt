sandfleet_test(report
  SOURCES books.cpp machines_test.cpp render_test.cpp rollup_test.cpp spend_test.cpp
  LIBRARIES sandfleet_spend_report sandfleet_test_support SQLiteCpp)
