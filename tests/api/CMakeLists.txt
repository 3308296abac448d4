sandfleet_test(api
  SOURCES multipart_test.cpp run_request_test.cpp shares_test.cpp
  LIBRARIES sandfleet_api)
