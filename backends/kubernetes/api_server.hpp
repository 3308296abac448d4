#pragma once

#include "backends/kubernetes/settings.hpp"
#include "net/async_http.hpp"

namespace sandfleet {

// The pods of one namespace, in Kubernetes's API.
class ApiServer {
 public:
  ApiServer(const Executor& executor, Clock& clock, const KubernetesSettings& settings)
      : clock_(clock), settings_(settings), http_(executor, clock) {}

  // `call.url` is what follows /pods. Throws std::runtime_error if there is no answer, also on `stop`.
  [[nodiscard]] Task<HttpReply> send_once(AsyncCall call, std::stop_token stop);

  // Repeats it until `stop` while the server is away, overloaded or unsure of the token, and then throws the last
  // cause.
  [[nodiscard]] Task<HttpReply> send(AsyncCall call, std::stop_token stop);

  // What a refusal says.
  [[nodiscard]] static std::string cause_of(const HttpReply& reply);

 private:
  Clock& clock_;
  const KubernetesSettings& settings_;
  AsyncHttp http_;
  Instant throttled_until_;
};

}  // namespace sandfleet
