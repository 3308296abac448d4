#pragma once

#include <stdexcept>
#include <vector>

#include "backends/backend.hpp"

namespace sandfleet {

// A cloud's sandbox, as the provider describes it. What it does not say is 0 or empty.
struct Instance {
  std::string id;
  SandboxId sandbox = 0;  // From its labels.
  std::string template_name;
  double vcpus = 0;
  std::int64_t memory_bytes = 0;
  std::optional<WallTime> started;  // By the provider's clock.
  std::optional<WallTime> expires;
  bool is_ending = false;
  bool is_anothers = false;  // It has another installation's label.
  std::string url;           // For commands and files.
  std::vector<std::string> headers;
};

class ProviderError : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    refused,    // Nothing was done.
    throttled,  // Nor here, but it will be when there is room under the account's limits.
    gone,       // The sandbox does not exist.
    vanished,   // Nor does it here, but it may have lasted long enough to act.
    unclear,    // It may have been done, or may yet be.
  };

  ProviderError(Kind kind, const std::string& cause, Duration retry_after = {})
      : std::runtime_error(cause), kind_(kind), retry_after_(retry_after) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] Duration retry_after() const { return retry_after_; }

 private:
  Kind kind_;
  Duration retry_after_;
};

// A cloud that rents sandboxes by the second. It keeps no books and repeats no call. Its calls throw ProviderError.
class Provider {
 public:
  static constexpr Duration kCreateDeadline = std::chrono::seconds(45);  // Daytona may hold a reply for 30 s.
  static constexpr Duration kCallDeadline = std::chrono::seconds(10);

  virtual ~Provider() = default;

  [[nodiscard]] virtual std::optional<std::string> find_obstacle(const Template& spec) const = 0;

  // What reaching a sandbox adds to a run, as far as that has been seen.
  [[nodiscard]] virtual Duration round_trip() const = 0;

  // Lives are whole multiples of this.
  [[nodiscard]] virtual Duration life_step() const = 0;

  // What to expect for `spec` until the provider has said. Only the size is set.
  [[nodiscard]] virtual Instance likely_size(const Template& spec) const = 0;

  // With no network unless the template has the provider's, and labelled as this installation's.
  [[nodiscard]] virtual Task<Instance> create(SandboxId id, const Template& spec, Duration life,
                                              std::stop_token stop) = 0;

  // Waits for it to run, and starts the guest. Destroying the result leaves the instance, for `remove`.
  [[nodiscard]] virtual Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect(Instance instance, const Template& spec,
                                                                               std::stop_token stop) = 0;

  // Sets its expiry to `life` from now.
  [[nodiscard]] virtual Task<> renew(std::string id, Duration life, std::stop_token stop) = 0;

  // Asks for its end, which only `find` confirms.
  [[nodiscard]] virtual Task<> remove(std::string id, std::stop_token stop) = 0;

  [[nodiscard]] virtual Task<std::optional<Instance>> find(std::string id, std::stop_token stop) = 0;

  // This installation's, and no other's.
  [[nodiscard]] virtual Task<std::vector<Instance>> list(std::stop_token stop) = 0;
};

}  // namespace sandfleet
