sandfleet_test(cli SOURCES config_test.cpp LIBRARIES sandfleet_config)
