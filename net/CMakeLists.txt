sandfleet_library(net SOURCES http_client.cpp PRIVATE CURL::libcurl)
sandfleet_library(async_http SOURCES async_http.cpp PUBLIC sandfleet_async PRIVATE CURL::libcurl)
