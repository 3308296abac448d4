sandfleet_library(tool_rules
  SOURCES built_in.cpp exact_json.cpp masking.cpp normalization.cpp schema.cpp secret_forms.cpp templating.cpp
          truncation.cpp
  PUBLIC sandfleet_json_text
  PRIVATE Boost::url fmt::fmt sandfleet_base64 valijson)

sandfleet_library(tools
  SOURCES direct.cpp one_call_sessions.cpp sandboxed.cpp session_sandbox.cpp tool_call.cpp tool_service.cpp
  PUBLIC sandfleet_async_http sandfleet_runs sandfleet_sandboxes sandfleet_tool_rules
  PRIVATE fmt::fmt sandfleet_base64)
