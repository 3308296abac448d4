#pragma once

// Asio 1.81's awaitable.hpp needs <utility> and does not include it.
#include <utility>
// This line keeps clang-format from reordering the includes.
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>

namespace sandfleet {

namespace asio = boost::asio;

using Executor = asio::any_io_executor;

// The return type of every coroutine. A task starts only when it is awaited or spawned.
//
// g++ 12 miscompiles braced temporaries, lambdas and `?:` within a `co_await` expression, so put them in named
// variables first. It also miscompiles `if (co_await ...)` in a coroutine that has no local variable.
template <typename T = void>
using Task = asio::awaitable<T>;

// Runs `task` in the background, starting after the caller returns. An exception that escapes the task is rethrown from
// the event loop's `run`.
void spawn(const Executor& executor, Task<> task);

}  // namespace sandfleet
