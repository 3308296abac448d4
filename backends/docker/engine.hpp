#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "backends/docker/settings.hpp"
#include "net/async_http.hpp"

namespace sandfleet {

inline constexpr const char* kInstallationLabel = "sandfleet.installation";

// The Engine API of Docker or Podman. Its calls throw std::runtime_error, with the engine's message.
class Engine {
 public:
  Engine(Executor executor, Clock& clock, DockerSettings settings)
      : executor_(std::move(executor)), clock_(clock), settings_(std::move(settings)), http_(executor_, clock) {}

  [[nodiscard]] const Executor& executor() const { return executor_; }
  [[nodiscard]] Clock& clock() const { return clock_; }
  [[nodiscard]] const DockerSettings& settings() const { return settings_; }

  [[nodiscard]] bool is_podman() const { return is_podman_; }
  [[nodiscard]] TlsFiles tls_files() const;

  // The names of the containers that the daemon knows of, from before their creation until after their removal.
  [[nodiscard]] std::set<std::string>& in_use() { return in_use_; }

  [[nodiscard]] Task<> negotiate_version(std::stop_token stop);
  [[nodiscard]] std::string versioned(std::string_view path) const { return prefix_ + std::string(path); }

  // `call.url` is a path. What is not there, or is in that state already, is no error: see the reply's status.
  [[nodiscard]] Task<HttpReply> send(AsyncCall call, std::stop_token stop = {});
  [[nodiscard]] Task<HttpReply> send(std::string method, std::string path);

  // For a call that must succeed.
  [[nodiscard]] Task<nlohmann::json> request(std::string method, std::string path, std::string body = {});

  // A `filters` parameter.
  [[nodiscard]] static std::string filters(const nlohmann::json& by_name);

 private:
  Executor executor_;
  Clock& clock_;
  DockerSettings settings_;
  AsyncHttp http_;
  std::string prefix_;
  bool is_podman_ = false;
  std::set<std::string> in_use_;
};

}  // namespace sandfleet
