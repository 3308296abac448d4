sandfleet_test(daemon SOURCES config_test.cpp LIBRARIES sandfleet_config)
