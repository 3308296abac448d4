#pragma once

#include "async/task.hpp"
// Keeps the order above.
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace sandfleet {

// Awaits an Asio operation, and stores its error instead of throwing it.
inline auto into(boost::system::error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

}  // namespace sandfleet
