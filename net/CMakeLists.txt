sandfleet_library(net SOURCES http_client.cpp PRIVATE CURL::libcurl)
