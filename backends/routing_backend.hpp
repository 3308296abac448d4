#pragma once

#include <map>

#include "backends/backend.hpp"

namespace sandfleet {

// Passes each template to the backend that it names, which must be among these.
class RoutingBackend final : public Backend {
 public:
  void add(const std::string& name, std::unique_ptr<Backend> backend) { backends_[name] = std::move(backend); }

  [[nodiscard]] std::string_view name_for(const Template& spec) const override { return of(spec).name_for(spec); }
  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    return of(spec).find_obstacle(spec);
  }

  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    return of(spec).provision(spec, std::move(stop));
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    return of(spec).start(id, spec, std::move(stop));
  }

  void retire(const std::string& template_name) override {
    for (const auto& entry : backends_) entry.second->retire(template_name);
  }

  Task<> unprovision() override {
    for (const auto& entry : backends_) co_await entry.second->unprovision();
  }

 private:
  [[nodiscard]] Backend& of(const Template& spec) const { return *backends_.at(spec.backend); }

  std::map<std::string, std::unique_ptr<Backend>> backends_;
};

}  // namespace sandfleet
