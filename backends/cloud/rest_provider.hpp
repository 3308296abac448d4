#pragma once

#include <nlohmann/json.hpp>

#include "backends/cloud/settings.hpp"
#include "backends/provider.hpp"
#include "guest/network_probe.hpp"
#include "net/async_http.hpp"

namespace sandfleet {

struct CommandResult {
  int exit_code = 0;
  std::string output;  // Standard output and standard error together.
};

// The part of Provider that E2B and Daytona share: HTTP calls, labels, and starting the guest. Besides creating and
// deleting sandboxes, a subclass need only upload files and run a command, since the guest does the rest.
class RestProvider : public Provider {
 public:
  RestProvider(const Executor& executor, Clock& clock, ProviderSettings settings);

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override;
  Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect(Instance instance, const Template& spec,
                                                         std::stop_token stop) final;
  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle) final;

  [[nodiscard]] Duration round_trip() const final { return round_trip_; }
  void note_round_trip(Duration time) {
    round_trip_ = round_trip_ == Duration(0) ? time : round_trip_ + ((time - round_trip_) / 16);
  }

  [[nodiscard]] const Executor& executor() const { return executor_; }
  [[nodiscard]] Clock& clock() const { return clock_; }
  [[nodiscard]] const ProviderSettings& settings() const { return settings_; }

  // Runs a shell script, which the provider kills after `kCommandTime`, and waits up to `deadline` for the result.
  // Providers log scripts and some log their output, so neither may contain a user's data unencrypted.
  [[nodiscard]] virtual Task<CommandResult> execute(const Instance& instance, std::string script, Duration deadline,
                                                    std::stop_token stop) = 0;

 protected:
  using Json = nlohmann::json;
  using Kind = ProviderError::Kind;

  static constexpr std::chrono::seconds kCommandTime{30};
  static constexpr int kMostPages = 1000;
  static constexpr const char* kInstallationLabel = "sandfleet_installation";

  [[nodiscard]] virtual Task<> await_running(Instance& instance, const Template& spec, std::stop_token stop) = 0;

  // Whether each sandbox must prove that its network is blocked, because the provider's block can fail silently.
  [[nodiscard]] virtual bool needs_network_probe() const { return false; }

  struct File {
    std::string path;
    std::string_view bytes;
  };

  // Uploads the files in one call, which also creates their parent folders.
  [[nodiscard]] virtual Task<> upload(const Instance& instance, std::vector<File> files, std::stop_token stop) = 0;

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] Json labels_for(SandboxId id, const Template& spec) const;

  // Copies the labels into `instance`. Returns whether they mark it as this installation's.
  bool read_labels(const Json& labels, Instance& instance) const;

  // Builds a call that runs a command or moves a file in `instance`.
  [[nodiscard]] static AsyncCall call_inside(const Instance& instance, std::string_view path,
                                             Duration deadline = kCommandTime + std::chrono::seconds(5));

  // Returns the reply, whatever its status. Throws if there is no reply.
  [[nodiscard]] Task<HttpReply> send(AsyncCall call, std::stop_token stop = {});

  // These throw unless the reply is a success. A 404 means that the sandbox is gone.
  void check(const HttpReply& reply) const;
  [[nodiscard]] Json json_of(const HttpReply& reply) const;
  [[nodiscard]] Json json_of_creation(const HttpReply& reply) const;

  [[noreturn]] void fail(Kind kind, std::string_view cause, Duration retry_after = {}) const;

  // These read a field of the wrong type as absent, so that a malformed reply can do no more than fail its call.
  [[nodiscard]] static const Json& field(const Json& object, const char* name);
  [[nodiscard]] static std::string text_in(const Json& object, const char* name);
  [[nodiscard]] static double number_in(const Json& object, const char* name);
  [[nodiscard]] static std::optional<WallTime> time_in(const Json& object, const char* name);
  [[nodiscard]] static Json parse(std::string_view text);

 private:
  [[nodiscard]] Task<ProbeTarget> locate_api() const;

  Executor executor_;
  Clock& clock_;
  ProviderSettings settings_;
  std::string key_;
  Duration round_trip_{};
  AsyncHttp http_;
};

}  // namespace sandfleet
