#include "net/blocking_call.hpp"

#include <boost/asio/io_context.hpp>
#include <exception>

#include "async/system_clock.hpp"
#include "os/environment.hpp"

namespace sandfleet {
namespace {

constexpr Duration kAbortCheckInterval = std::chrono::milliseconds(100);

ConnectionOptions command_line_options() {
  return {.connect_timeout = std::chrono::seconds(10),
          .hosts_without_proxy = "localhost,127.0.0.1,::1,0.0.0.0,::",
          .authority_file = environment_variable("SANDFLEET_CA_FILE"),
          .probes_peer = false,
          .sends_expect = true};
}

// The state of one call. `blocking_call` keeps it on its stack.
struct CallState {
  Task<> run(AsyncCall call) {
    try {
      reply = co_await http.call(std::move(call), stop.get_token());
    } catch (const TransportError& error) {
      failure = error;
    }
    loop.stop();
  }

  asio::io_context loop{1};
  SystemClock clock{loop.get_executor()};
  AsyncHttp http{loop.get_executor(), clock};
  std::stop_source stop;
  HttpReply reply;
  std::optional<TransportError> failure;
  std::exception_ptr listener_fault;
};

}  // namespace

HttpReply blocking_call(AsyncCall call, const std::function<bool()>& should_abort) {
  CallState state;
  const std::string url = call.url;
  call.connection = command_line_options();
  call.most_reply_bytes = SIZE_MAX;
  if (call.on_body) {
    // An exception must not pass through libcurl's frames.
    call.on_body = [&state, listener = std::move(call.on_body)](std::string_view bytes) {
      try {
        if (!state.listener_fault) listener(bytes);
      } catch (...) {
        state.listener_fault = std::current_exception();
        state.stop.request_stop();
      }
    };
  }

  spawn(state.loop.get_executor(), state.run(std::move(call)));
  while (!state.loop.stopped()) {
    if (should_abort && should_abort()) state.stop.request_stop();
    state.loop.run_for(kAbortCheckInterval);
  }

  if (state.listener_fault) std::rethrow_exception(state.listener_fault);
  if (!state.failure) return std::move(state.reply);
  const char* cause =
      state.stop.stop_requested() ? "Operation was aborted by an application callback" : state.failure->what();
  throw TransportError(url + ": " + cause, state.failure->may_have_arrived());
}

}  // namespace sandfleet
