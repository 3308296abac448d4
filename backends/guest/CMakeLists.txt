sandfleet_library(guest_sandbox
  SOURCES channel.cpp guest_files.cpp guest_sandbox.cpp
  PUBLIC sandfleet_backends sandfleet_frames sandfleet_os
  PRIVATE spdlog::spdlog)
