sandfleet_test(net
  SOURCES bounded_parser_test.cpp egress_proxy_test.cpp proxy_reply_test.cpp stream_mask_test.cpp
  LIBRARIES sandfleet_egress_proxy)
sandfleet_test(blocking_call SOURCES blocking_call_test.cpp LIBRARIES sandfleet_async_http)
