sandfleet_library(http
  SOURCES http/body_decoder.cpp http/connection.cpp http/connection_set.cpp http/multipart.cpp http/problem.cpp
          http/relay.cpp http/reply_writer.cpp http/request_reader.cpp http/server.cpp http/shares.cpp
          http/tls_front.cpp
  PUBLIC sandfleet_async
  PRIVATE sandfleet_async_tls sandfleet_http_parts sandfleet_json_text sandfleet_os spdlog::spdlog ZLIB::ZLIB)

sandfleet_library(api
  SOURCES routes.cpp common/activity.cpp common/call.cpp common/event_stream.cpp common/fields.cpp common/key_ring.cpp
          common/large_json.cpp common/metrics.cpp common/network_fields.cpp common/query.cpp common/sandbox_tokens.cpp
          common/tool_calls.cpp common/transfer.cpp v1/activity_routes.cpp v1/admin_routes.cpp v1/costs_route.cpp
          v1/openapi.cpp v1/placement_route.cpp v1/pools_route.cpp v1/run_reply.cpp v1/run_request.cpp v1/runs_route.cpp
          v1/tools_routes.cpp v1/sandboxes/commands.cpp v1/sandboxes/contexts.cpp v1/sandboxes/files.cpp
          v1/sandboxes/history.cpp v1/sandboxes/lifecycle.cpp v1/sandboxes/routes.cpp v1/sandboxes/settings.cpp
          v1/sandboxes/snapshots.cpp e2b/adapter.cpp e2b/connect.cpp e2b/control.cpp e2b/filesystem.cpp e2b/history.cpp
          e2b/interpreter.cpp e2b/network.cpp e2b/process.cpp e2b/snapshots.cpp e2b/templates.cpp e2b/transfer.cpp
          ports/address.cpp ports/credentials.cpp ports/gateway.cpp ports/headers.cpp ports/links.cpp mcp/content.cpp
          mcp/protocol.cpp mcp/route.cpp dashboard/files.cpp dashboard/routes.cpp ports/tls_to_server.cpp
          v1/simple_openapi.cpp common/builds.cpp e2b/builds.cpp v1/build_routes.cpp
          common/volume_fields.cpp e2b/volume_content.cpp e2b/volumes.cpp v1/volumes_routes.cpp
  PUBLIC sandfleet_cost_model sandfleet_http nlohmann_json::nlohmann_json
  PRIVATE sandfleet_base64 sandfleet_digest sandfleet_json_text sandfleet_os sandfleet_spend_report sandfleet_tools
          Boost::url fmt::fmt OpenSSL::Crypto prometheus-cpp::core sandfleet_builds sandfleet_tls_stream)
target_compile_definitions(sandfleet_api PRIVATE SANDFLEET_VERSION="${PROJECT_VERSION}")

# The assembler copies these files in, which the compiler's dependency list cannot see.
set_source_files_properties(v1/openapi.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${CMAKE_CURRENT_SOURCE_DIR}/v1" OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/v1/openapi.json)
set(page_dir ${CMAKE_CURRENT_SOURCE_DIR}/dashboard)
set_source_files_properties(dashboard/files.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${page_dir}"
  OBJECT_DEPENDS "${page_dir}/dashboard.html;${page_dir}/dashboard.css;${page_dir}/dashboard.js")
