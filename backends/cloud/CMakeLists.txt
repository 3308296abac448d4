sandfleet_library(cloud_backends
  SOURCES daytona.cpp e2b.cpp mailbox_address.cpp providers.cpp relay.cpp rest_provider.cpp
  PUBLIC sandfleet_backends
  PRIVATE sandfleet_async_http sandfleet_base64 sandfleet_calendar sandfleet_channel sandfleet_json_text
          sandfleet_sealed_message Boost::url spdlog::spdlog)
