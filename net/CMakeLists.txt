sandfleet_library(async_http SOURCES async_http.cpp blocking_call.cpp PUBLIC sandfleet_async PRIVATE CURL::libcurl)
sandfleet_library(egress_proxy
  SOURCES direct_egress.cpp egress_proxy.cpp outbound.cpp proxy_reply.cpp proxy_request.cpp
  PUBLIC sandfleet_async
  PRIVATE Boost::url fmt::fmt)
sandfleet_library(http_parts SOURCES http_parts.cpp reply_reader.cpp PUBLIC sandfleet_async PRIVATE fmt::fmt)
