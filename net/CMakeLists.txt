sandfleet_library(async_http SOURCES async_http.cpp blocking_call.cpp PUBLIC sandfleet_async PRIVATE CURL::libcurl)
sandfleet_library(http_parts SOURCES http_parts.cpp message_reader.cpp PUBLIC sandfleet_async PRIVATE fmt::fmt)
sandfleet_library(tls_stream SOURCES tls_stream.cpp PUBLIC sandfleet_async PRIVATE OpenSSL::SSL)
sandfleet_library(egress_proxy
  SOURCES certificate_authority.cpp credential_proxy.cpp direct_egress.cpp egress_context.cpp egress_proxy.cpp
          outbound.cpp proxy_reply.cpp proxy_request.cpp socks_tunnel.cpp stream_mask.cpp
  PUBLIC sandfleet_async
  PRIVATE Boost::url fmt::fmt OpenSSL::SSL sandfleet_http_parts sandfleet_tls_stream spdlog::spdlog)
