sandfleet_library(core SOURCES outcome.cpp template.cpp PUBLIC tl::expected)
