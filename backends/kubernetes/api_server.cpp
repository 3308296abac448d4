#include "backends/kubernetes/api_server.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/trim.hpp>
#include <nlohmann/json.hpp>

#include "async/sleep.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

bool is_transient(const HttpReply& reply) {
  // Admission answers with a conflict when two pods are counted against a quota at once.
  const bool is_race = reply.status == 409 && reply.body.find("AlreadyExists") == std::string::npos;
  return is_race || reply.status == 401 || reply.status == 429 || reply.status >= 500;
}

}  // namespace

std::string ApiServer::cause_of(const HttpReply& reply) {
  const auto status = nlohmann::json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  const bool has_message = status.contains("message") && status["message"].is_string();
  return "Kubernetes says: " + (has_message ? status.value("message", "") : fmt::format("HTTP {}", reply.status));
}

Task<HttpReply> ApiServer::send_once(AsyncCall call, std::stop_token stop) {
  while (clock_.now() < throttled_until_ && !stop.stop_requested())
    co_await sleep(clock_, throttled_until_ - clock_.now(), stop);
  call.url = fmt::format("{}/api/v1/namespaces/{}/pods{}", settings_.api_url, settings_.name_space, call.url);
  call.tls = TlsFiles{.authority = settings_.authority_file};
  // The token is read for each call, as the kubelet rotates it.
  call.headers.push_back("Authorization: Bearer " + boost::trim_copy(read_file(settings_.token_file)));
  HttpReply reply;
  try {
    reply = co_await http_.call(std::move(call), std::move(stop));
  } catch (const TransportError& error) {
    throw std::runtime_error(fmt::format("no answer from Kubernetes at {}: {}", settings_.api_url, error.what()));
  }
  if (reply.status == 429) {
    const long asked = std::strtol(reply.headers["retry-after"].c_str(), nullptr, 10);
    throttled_until_ = clock_.now() + std::chrono::seconds(std::clamp(asked, 1L, 60L));
  }
  co_return reply;
}

Task<HttpReply> ApiServer::send(AsyncCall call, std::stop_token stop) {
  call.deadline = 15s;
  std::string cause = "Kubernetes has not answered";
  for (Duration pause = 100ms; !stop.stop_requested(); pause = std::min<Duration>(2 * pause, 3s)) {
    try {
      HttpReply reply = co_await send_once(call, stop);
      if (!is_transient(reply)) co_return reply;
      cause = cause_of(reply);
    } catch (const std::runtime_error& error) {
      if (!stop.stop_requested()) cause = error.what();
    }
    co_await sleep(clock_, pause, stop);
  }
  throw std::runtime_error(cause);
}

}  // namespace sandfleet
