sandfleet_test(api SOURCES run_request_test.cpp LIBRARIES sandfleet_api)

# Linking without sandfleet_api proves that the server knows no route.
sandfleet_test(http
  SOURCES http_server_test.cpp multipart_test.cpp shares_test.cpp
  LIBRARIES sandfleet_http sandfleet_test_support fmt::fmt ZLIB::ZLIB)
