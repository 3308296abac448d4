#include "backends/docker/engine.hpp"

#include <fmt/core.h>

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// Minor versions of the Engine API: 41 means 1.41.
constexpr int kOldestVersion = 41;
constexpr int kNewestKnownVersion = 47;

[[noreturn]] void fail(const HttpReply& reply) {
  const Json error = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  const std::string cause = error.is_object() ? error.value("message", "") : fmt::format("HTTP {}", reply.status);
  throw std::runtime_error("the container engine says: " + cause);
}

int minor_of(const std::string& version) { return std::stoi(version.substr(version.find('.') + 1)); }

}  // namespace

TlsFiles Engine::tls_files() const {
  const std::string& folder = settings_.certificates;
  return {folder + "/ca.pem", folder + "/cert.pem", folder + "/key.pem"};
}

Task<> Engine::negotiate_version(std::stop_token stop) {
  if (!prefix_.empty()) co_return;
  AsyncCall call{.url = "/version", .deadline = std::chrono::seconds(10)};
  const HttpReply reply = co_await send(std::move(call), std::move(stop));
  if (reply.status != 200) fail(reply);
  const Json versions = Json::parse(reply.body);
  is_podman_ = reply.body.find("Podman") != std::string::npos;
  const int newest = minor_of(versions.at("ApiVersion"));
  if (newest < kOldestVersion) throw std::runtime_error("the container engine is older than Docker 20.10");
  const int oldest = minor_of(versions.value("MinAPIVersion", "1.0"));
  prefix_ = fmt::format("/v1.{}", std::max(oldest, std::min(newest, kNewestKnownVersion)));
}

Task<HttpReply> Engine::send(AsyncCall call, std::stop_token stop) {
  const bool is_remote = !settings_.address.empty();
  call.url = (is_remote ? "https://" + settings_.address : "http://localhost") + versioned(call.url);
  if (is_remote) {
    call.tls = tls_files();
  } else {
    call.unix_socket = settings_.socket;
  }
  HttpReply reply;
  try {
    reply = co_await http_.call(std::move(call), std::move(stop));
  } catch (const TransportError& error) {
    throw std::runtime_error(fmt::format("no answer from a container engine at {}: {}",
                                         is_remote ? settings_.address : settings_.socket, error.what()));
  }
  if (reply.status >= 400 && reply.status != 404 && reply.status != 409) fail(reply);
  co_return reply;
}

Task<HttpReply> Engine::send(std::string method, std::string path) {
  return send(AsyncCall{.method = std::move(method), .url = std::move(path)});
}

Task<Json> Engine::request(std::string method, std::string path, std::string body, std::stop_token stop) {
  AsyncCall call{.method = std::move(method), .url = std::move(path), .body = std::move(body)};
  const HttpReply reply = co_await send(std::move(call), std::move(stop));
  if (reply.status >= 400) fail(reply);
  co_return reply.body.empty() ? Json() : Json::parse(reply.body);
}

std::string Engine::filters(const Json& by_name) { return "filters=" + url_encoded(by_name.dump()); }

}  // namespace sandfleet
