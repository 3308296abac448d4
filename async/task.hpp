#pragma once

// Asio 1.81's awaitable.hpp needs this and does not include it.
#include <utility>
// Keeps the order above.
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>

namespace sandfleet {

namespace asio = boost::asio;

using Executor = asio::any_io_executor;

// g++ 12 miscompiles braced temporaries, lambdas and `?:` within a `co_await` expression: name them first. It
// also miscompiles `if (co_await ...)` in a coroutine that has no local variable.
template <typename T = void>
using Task = asio::awaitable<T>;

// Runs `task` in the background, starting after the caller returns. An exception that leaves it leaves the event loop.
void spawn(const Executor& executor, Task<> task);

}  // namespace sandfleet
