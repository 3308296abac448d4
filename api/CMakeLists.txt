sandfleet_library(api_parsers
  SOURCES fields.cpp multipart.cpp
  PUBLIC sandfleet_core nlohmann_json::nlohmann_json
  PRIVATE sandfleet_base64 sandfleet_json_text Boost::headers fmt::fmt)

sandfleet_library(api
  SOURCES activity.cpp activity_routes.cpp admin_routes.cpp call.cpp costs_route.cpp http_connection.cpp
          http_server.cpp key_ring.cpp keyed_runs.cpp large_json.cpp metrics.cpp openapi.cpp placement_route.cpp
          pools_route.cpp problem.cpp query.cpp routes.cpp run_reply.cpp run_request.cpp runs_route.cpp tls_front.cpp
          shares.cpp tools_routes.cpp transfer.cpp
          dashboard/files.cpp dashboard/routes.cpp
          e2b/adapter.cpp e2b/connect.cpp e2b/control.cpp e2b/filesystem.cpp e2b/interpreter.cpp e2b/process.cpp
          e2b/tokens.cpp e2b/transfer.cpp
          mcp/content.cpp mcp/protocol.cpp mcp/route.cpp
          sandboxes/commands.cpp sandboxes/contexts.cpp sandboxes/files.cpp sandboxes/lifecycle.cpp sandboxes/routes.cpp
  PUBLIC sandfleet_api_parsers sandfleet_async sandfleet_cost_model
  PRIVATE sandfleet_async_tls sandfleet_base64 sandfleet_digest sandfleet_os sandfleet_spend_report sandfleet_tools
          Boost::url prometheus-cpp::core spdlog::spdlog ZLIB::ZLIB)
set_source_files_properties(mcp/protocol.cpp PROPERTIES COMPILE_DEFINITIONS SANDFLEET_VERSION="${PROJECT_VERSION}")

# The assembler copies these files in, which the compiler's dependency list cannot see.
set_source_files_properties(openapi.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${CMAKE_CURRENT_SOURCE_DIR}" OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/openapi.json)
set(page_dir ${CMAKE_CURRENT_SOURCE_DIR}/dashboard)
set_source_files_properties(dashboard/files.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${page_dir}"
  OBJECT_DEPENDS "${page_dir}/dashboard.html;${page_dir}/dashboard.css;${page_dir}/dashboard.js")
