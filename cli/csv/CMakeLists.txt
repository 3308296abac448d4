sandfleet_library(csv
  SOURCES bill_periods.cpp bill_reader.cpp bill_totals.cpp currencies.cpp dates.cpp header.cpp input.cpp numbers.cpp
          rows.cpp run_counts.cpp sheet.cpp size_columns.cpp stray_rows.cpp time_columns.cpp time_units.cpp
          trace_reader.cpp
  PUBLIC sandfleet_calendar
  PRIVATE csv fmt::fmt sandfleet_os)
