// Replies that are streams of server-sent events.
#pragma once

#include <string>
#include <string_view>

#include "api/http/message.hpp"
#include "core/outcome.hpp"

namespace sandfleet {

inline constexpr std::string_view kEventStream = "text/event-stream";

// Whether the client asked for a stream, in the request's body or in its Accept header.
[[nodiscard]] bool wants_events(const HttpExchange& exchange, bool is_asked_in_body);

[[nodiscard]] std::string server_sent_event(std::string_view name, std::string_view json);

// A refusal as application/problem+json or, once a stream has begun, as the stream's last event.
[[nodiscard]] HttpResponse problem_for(const HttpExchange& exchange, const Refusal& refusal);

}  // namespace sandfleet
