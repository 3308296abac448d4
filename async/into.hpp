#pragma once

#include "async/task.hpp"
// This line keeps clang-format from reordering the includes.
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace sandfleet {

// A completion token that stores an Asio operation's error instead of throwing it: `co_await
// timer.async_wait(into(error))`.
inline auto into(boost::system::error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

}  // namespace sandfleet
