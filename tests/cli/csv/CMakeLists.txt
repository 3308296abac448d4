sandfleet_test(csv
  SOURCES bill_test.cpp dialect_test.cpp trace_columns_test.cpp trace_test.cpp
  LIBRARIES sandfleet_csv sandfleet_os fmt::fmt)
