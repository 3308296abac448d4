sandfleet_library(async
  SOURCES asio.cpp condition.cpp fair_thread_pool.cpp offload.cpp pacing.cpp splice.cpp system_clock.cpp task.cpp
          thread_pool.cpp
  PUBLIC sandfleet_core Boost::headers Threads::Threads)
target_compile_definitions(sandfleet_async PUBLIC BOOST_ASIO_SEPARATE_COMPILATION BOOST_ASIO_NO_DEPRECATED)
sandfleet_library(async_tls SOURCES asio_tls.cpp PUBLIC sandfleet_async OpenSSL::SSL)
