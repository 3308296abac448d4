#pragma once

#include "backends/kubernetes/settings.hpp"
#include "net/async_http.hpp"

namespace sandfleet {

// A client for the pods of one namespace in the Kubernetes API. ClusterState owns it.
class ApiServer {
 public:
  ApiServer(const Executor& executor, Clock& clock, const KubernetesSettings& settings)
      : clock_(clock), settings_(settings), http_(executor, clock) {}

  // `call.url` is what follows /pods. Throws std::runtime_error if there is no answer, also on `stop`.
  [[nodiscard]] Task<HttpReply> send_once(AsyncCall call, std::stop_token stop);

  // As `send_once`, but retries while the server is unreachable, overloaded or refusing the token. On `stop`, throws
  // the last failure.
  [[nodiscard]] Task<HttpReply> send(AsyncCall call, std::stop_token stop);

  // The error message in a failed reply.
  [[nodiscard]] static std::string cause_of(const HttpReply& reply);

 private:
  Clock& clock_;
  const KubernetesSettings& settings_;
  AsyncHttp http_;
  Instant throttled_until_;
};

}  // namespace sandfleet
