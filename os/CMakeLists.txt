sandfleet_library(os SOURCES descriptor_passing.cpp files.cpp random.cpp)
