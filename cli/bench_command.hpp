// `sandfleet bench`: loads a daemon and reports its latency.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/daemon_address.hpp"

namespace sandfleet {

// The flags as given. docs/performance.md describes them.
struct BenchOptions {
  std::optional<double> rate;
  bool poisson = false;
  std::uint64_t seed = 1;
  std::optional<int> clients;
  std::optional<int> burst;
  std::optional<double> duration_s;
  std::optional<std::int64_t> runs;
  std::optional<std::string> template_name;
  std::optional<std::string> code;
  std::optional<std::string> expect;
  std::optional<std::string> programs_file;
  int connections = 512;
  double reply_timeout_s = 120;
  bool json = false;
  bool samples = false;
};

// Returns 0 if every run was ok, else 1.
int bench_command(const BenchOptions& options, const DaemonAddress& daemon);

}  // namespace sandfleet
