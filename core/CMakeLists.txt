sandfleet_library(core
  SOURCES credentials.cpp egress_rules.cpp outcome.cpp start_variables.cpp template.cpp verbatim_json.cpp
  PUBLIC tl::expected)
sandfleet_library(base64 SOURCES base64.cpp PRIVATE OpenSSL::Crypto)
sandfleet_library(digest SOURCES digest.cpp PRIVATE fmt::fmt OpenSSL::Crypto)
sandfleet_library(calendar SOURCES calendar.cpp PUBLIC sandfleet_core PRIVATE date::date-tz fmt::fmt)
sandfleet_library(json_text SOURCES json_text.cpp PUBLIC sandfleet_core nlohmann_json::nlohmann_json PRIVATE fmt::fmt)
sandfleet_library(template_json SOURCES template_json.cpp PUBLIC sandfleet_core nlohmann_json::nlohmann_json)
