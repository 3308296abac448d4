sandfleet_test(backends
  SOURCES guest_sandbox_test.cpp pod_test.cpp stall_watch_test.cpp
  LIBRARIES sandfleet_channel sandfleet_kubernetes_backend sandfleet_test_support nlohmann_json::nlohmann_json)
add_dependencies(backends_test sandfleet_guest)
target_compile_definitions(backends_test PRIVATE SANDFLEET_GUEST_PATH="$<TARGET_FILE:sandfleet_guest>")
