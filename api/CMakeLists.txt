sandfleet_library(base64 SOURCES base64.cpp PRIVATE OpenSSL::Crypto)

sandfleet_library(api
  SOURCES costs_route.cpp http_server.cpp json_text.cpp metrics.cpp pools_route.cpp problem.cpp routes.cpp
          run_reply.cpp run_request.cpp runs_route.cpp
  PUBLIC sandfleet_async sandfleet_cost_model
  PRIVATE sandfleet_base64 sandfleet_scheduler sandfleet_spend_report Boost::url nlohmann_json::nlohmann_json
          OpenSSL::Crypto prometheus-cpp::core spdlog::spdlog)
