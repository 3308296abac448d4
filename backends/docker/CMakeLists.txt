sandfleet_library(docker_backend
  SOURCES attachment.cpp container.cpp container_config.cpp container_monitor.cpp docker_backend.cpp engine.cpp
          engine_stream.cpp guest_volume.cpp images.cpp
  PUBLIC sandfleet_backends
  PRIVATE sandfleet_async_http sandfleet_async_tls sandfleet_calendar sandfleet_channel sandfleet_os
          nlohmann_json::nlohmann_json spdlog::spdlog)
