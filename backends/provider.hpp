// The interface to a provider of cloud sandboxes, such as E2B or Daytona.
#pragma once

#include <stdexcept>
#include <vector>

#include "backends/backend.hpp"

namespace sandfleet {

// A cloud sandbox, as its provider describes it. A field that the provider does not report is 0 or empty.
struct Instance {
  std::string id;         // The provider's id.
  SandboxId sandbox = 0;  // Our id, read from the sandbox's labels.
  std::string template_name;
  double vcpus = 0;
  std::int64_t memory_bytes = 0;
  std::optional<WallTime> started;  // By the provider's clock.
  std::optional<WallTime> expires;
  bool is_ending = false;
  bool is_anothers = false;          // The sandbox has another installation's label.
  std::string url;                   // The address for commands and files.
  std::vector<std::string> headers;  // What calls to `url` need, except for the account's key.
};

// A failed call to a provider. Its kind says whether the call may have had an effect, and so whether money may be owed.
class ProviderError : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    refused,    // Nothing was done.
    throttled,  // Nothing was done, but a later try may fit under the account's limits.
    gone,       // The sandbox does not exist.
    vanished,   // The sandbox does not exist, but may have acted on the call before it ended.
    unclear,    // The call may have taken effect, or may still do so.
  };

  ProviderError(Kind kind, const std::string& cause, Duration retry_after = {})
      : std::runtime_error(cause), kind_(kind), retry_after_(retry_after) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] Duration retry_after() const { return retry_after_; }

 private:
  Kind kind_;
  Duration retry_after_;
};

// The API of one provider, which sells sandboxes by the second. The provider's site in the scheduler owns this object,
// and does all accounting and retrying. Calls throw ProviderError.
class Provider {
 public:
  static constexpr Duration kCreateDeadline = std::chrono::seconds(45);  // Daytona may hold a reply for 30 s.
  static constexpr Duration kCallDeadline = std::chrono::seconds(10);

  virtual ~Provider() = default;

  // As Backend::find_obstacle.
  [[nodiscard]] virtual std::optional<std::string> find_obstacle(const Template& spec) const = 0;

  // The time that reaching a sandbox adds to a run, as measured so far.
  [[nodiscard]] virtual Duration round_trip() const = 0;

  // The provider sets a sandbox's time to live in whole multiples of this.
  [[nodiscard]] virtual Duration life_step() const = 0;

  // The size to assume for a sandbox of `spec` until the provider reports it. No other field is set.
  [[nodiscard]] virtual Instance likely_size(const Template& spec) const = 0;

  // Creates a sandbox that expires after `life` and has this installation's label. The sandbox has no network, unless
  // the template asks for the provider's.
  [[nodiscard]] virtual Task<Instance> create(SandboxId id, const Template& spec, Duration life,
                                              std::stop_token stop) = 0;

  // Waits for the instance to run, and starts the guest in it. Destroying the returned sandbox does not delete the
  // instance: call `remove` for that.
  [[nodiscard]] virtual Task<OrStartFailure<std::unique_ptr<Sandbox>>> connect(Instance instance, const Template& spec,
                                                                               std::stop_token stop) = 0;

  // As Backend::adopt, for a sandbox that came from `connect` or from here. Makes no call before it returns.
  [[nodiscard]] virtual std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec,
                                                       const std::string& handle) = 0;

  // Sets the sandbox's expiry to `life` from now.
  [[nodiscard]] virtual Task<> renew(std::string id, Duration life, std::stop_token stop) = 0;

  // Asks the provider to delete the sandbox. Only `find` confirms the deletion.
  [[nodiscard]] virtual Task<> remove(std::string id, std::stop_token stop) = 0;

  // Returns nothing if the sandbox no longer exists.
  [[nodiscard]] virtual Task<std::optional<Instance>> find(std::string id, std::stop_token stop) = 0;

  // Lists only the sandboxes that have this installation's label.
  [[nodiscard]] virtual Task<std::vector<Instance>> list(std::stop_token stop) = 0;
};

}  // namespace sandfleet
