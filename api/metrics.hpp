#pragma once

#include <memory>
#include <string>

#include "core/run.hpp"

namespace sandfleet {

struct Services;

class Metrics {
 public:
  Metrics();
  ~Metrics();

  void count(const std::string& template_name, const RunResult& run);
  void count(const Refusal& refusal);
  void count_tool_call(std::string_view route, RunStatus status);

  // In Prometheus's text format.
  [[nodiscard]] std::string scrape(const Services& services) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace sandfleet
