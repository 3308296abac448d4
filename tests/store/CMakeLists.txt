sandfleet_test(store
  SOURCES histogram_test.cpp ledger_test.cpp migrations_test.cpp recovery_test.cpp
  LIBRARIES sandfleet_os sandfleet_store sandfleet_test_support SQLiteCpp)
