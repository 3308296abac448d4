#include "api/common/event_stream.hpp"

#include <fmt/core.h>

#include "api/http/problem.hpp"

namespace sandfleet {

bool wants_events(const HttpExchange& exchange, bool is_asked_in_body) {
  return is_asked_in_body || exchange.header("Accept").find(kEventStream) != std::string_view::npos;
}

std::string server_sent_event(std::string_view name, std::string_view json) {
  return fmt::format("event: {}\ndata: {}\n\n", name, json);
}

HttpResponse problem_for(const HttpExchange& exchange, const Refusal& refusal) {
  HttpResponse response = problem(refusal);
  if (exchange.is_streaming()) response.body = server_sent_event("error", response.body);
  return response;
}

}  // namespace sandfleet
