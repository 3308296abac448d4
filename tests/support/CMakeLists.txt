sandfleet_library(test_support
  SOURCES fake_backend.cpp fake_bases.cpp ledger_file.cpp manual_clock.cpp
  PUBLIC sandfleet_backends
  PRIVATE SQLiteCpp)
