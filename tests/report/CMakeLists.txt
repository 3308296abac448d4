sandfleet_test(report
  SOURCES machines_test.cpp render_test.cpp rollup_test.cpp spend_test.cpp test_ledger.cpp
  LIBRARIES sandfleet_spend_report sandfleet_test_support SQLiteCpp)
