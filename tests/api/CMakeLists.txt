sandfleet_test(api
  SOURCES base64_test.cpp multipart_test.cpp run_request_test.cpp
  LIBRARIES sandfleet_api sandfleet_base64)
