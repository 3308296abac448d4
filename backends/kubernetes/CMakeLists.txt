sandfleet_library(kubernetes_backend
  SOURCES api_server.cpp kubernetes_backend.cpp pod.cpp pod_files.cpp pod_handshake.cpp pod_spec.cpp pod_status.cpp
          pod_tunnel.cpp pod_watch.cpp
  PUBLIC sandfleet_backends nlohmann_json::nlohmann_json
  PRIVATE sandfleet_async_http sandfleet_calendar sandfleet_digest sandfleet_channel sandfleet_os
          sandfleet_sealed_message
          spdlog::spdlog)

# The assembler copies this file in, which neither the compiler's dependency list nor ccache can see.
add_dependencies(sandfleet_kubernetes_backend sandfleet_pod_guest)
set_source_files_properties(pod_files.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${PROJECT_BINARY_DIR}/guest" OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/guest/sandfleet_pod_guest)
