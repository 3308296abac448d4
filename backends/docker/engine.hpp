#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "backends/docker/settings.hpp"
#include "core/sandbox.hpp"
#include "net/async_http.hpp"

namespace sandfleet {

inline constexpr const char* kInstallationLabel = "sandfleet.installation";

// A client for the Engine API of Docker or Podman. The Docker backend owns it, and its containers refer to it. Calls
// throw std::runtime_error with the engine's message.
class Engine {
 public:
  Engine(Executor executor, Clock& clock, DockerSettings settings)
      : executor_(std::move(executor)), clock_(clock), settings_(std::move(settings)), http_(executor_, clock) {}

  [[nodiscard]] const Executor& executor() const { return executor_; }
  [[nodiscard]] Clock& clock() const { return clock_; }
  [[nodiscard]] const DockerSettings& settings() const { return settings_; }

  [[nodiscard]] bool is_podman() const { return is_podman_; }
  [[nodiscard]] TlsFiles tls_files() const;

  // The names of this daemon's containers, from before their creation until after their removal, and of those that
  // it has adopted or let go. Any other container with this installation's label is a stray.
  [[nodiscard]] std::set<std::string>& in_use() { return in_use_; }

  // As Backend::take_unseen_end.
  [[nodiscard]] std::map<SandboxId, WallTime>& unseen_ends() { return unseen_ends_; }

  // Does nothing once it has succeeded.
  [[nodiscard]] Task<> negotiate_version(std::stop_token stop);
  [[nodiscard]] std::string versioned(std::string_view path) const { return prefix_ + std::string(path); }

  // `call.url` is a path. 404 (no such object) and 409 (already in that state) are returned, and other errors throw.
  [[nodiscard]] Task<HttpReply> send(AsyncCall call, std::stop_token stop = {});
  [[nodiscard]] Task<HttpReply> send(std::string method, std::string path);

  // As `send`, but throws on any error status, and returns the parsed body.
  [[nodiscard]] Task<nlohmann::json> request(std::string method, std::string path, std::string body = {},
                                             std::stop_token stop = {});

  // Encodes the `filters` parameter of a query.
  [[nodiscard]] static std::string filters(const nlohmann::json& by_name);

 private:
  Executor executor_;
  Clock& clock_;
  DockerSettings settings_;
  AsyncHttp http_;
  std::string prefix_;
  bool is_podman_ = false;
  std::set<std::string> in_use_;
  std::map<SandboxId, WallTime> unseen_ends_;
};

}  // namespace sandfleet
