#pragma once

#include "backends/backend.hpp"

namespace sandfleet {

// Stands in for a backend that cannot work on this machine. Every template that uses it fails with `cause`.
class AbsentBackend final : public Backend {
 public:
  explicit AbsentBackend(std::string cause) : cause_(std::move(cause)) {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& /*spec*/) const override { return cause_; }

  Task<OrStartFailure<void>> provision(const Template& /*spec*/, std::stop_token /*stop*/) override {
    co_return tl::make_unexpected(StartFailure{cause_, /*is_unavailable=*/true});
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId /*id*/, const Template& /*spec*/,
                                                       std::stop_token /*stop*/) override {
    co_return tl::make_unexpected(StartFailure{cause_, /*is_unavailable=*/true});
  }

  void retire(const Template& /*spec*/) override {}
  Task<> unprovision() override { co_return; }

 private:
  std::string cause_;
};

}  // namespace sandfleet
