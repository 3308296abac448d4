#pragma once

#include <functional>

#include "net/async_http.hpp"

namespace sandfleet {

// Makes one call with AsyncHttp, on an event loop of its own, and waits for the reply. It is for the command line: the
// daemon's event loop must never block.
//
// The call uses the environment's proxy unless it is for this machine, and trusts the authority in SANDFLEET_CA_FILE.
// The reply may have any size. `should_abort` is asked ten times a second. `call.on_body` may throw, which ends the
// call with that exception. Any other failure throws TransportError, whose text begins with the URL.
[[nodiscard]] HttpReply blocking_call(AsyncCall call, const std::function<bool()>& should_abort = {});

}  // namespace sandfleet
