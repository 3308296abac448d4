sandfleet_library(os SOURCES descriptor_passing.cpp files.cpp interrupt_after.cpp random.cpp)
sandfleet_library(log SOURCES log.cpp PUBLIC sandfleet_json_text spdlog::spdlog)
