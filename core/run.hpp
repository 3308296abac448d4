#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/outcome.hpp"
#include "core/process.hpp"
#include "core/sandbox.hpp"

namespace sandfleet {

inline constexpr std::size_t kMaxOutputFileBytes = 32 * kMiB;  // For all of a run's together.

// Hashes of an `Idempotency-Key` and of the request that it came with.
struct RunKey {
  std::string hash;
  std::string request_hash;
};

struct RunRequest {
  std::string template_name;
  std::string code;
  std::string input;
  Environment env;
  std::optional<Duration> timeout;
  std::optional<Duration> longest_wait;
  std::vector<InputFile> files;
  std::vector<std::string> output_files;
  bool is_output_text = true;
  Attribution payer;
  std::int64_t size_bytes = 0;
  std::string id;  // Empty to have one made.
  RunKey key;
  std::vector<std::string> command;  // In place of the template's, and of `code`.
  bool is_template_waived = false;   // The tenant may have this run, though not the template.
  Mask mask;                         // For the hosts that it is denied.
};

// Output that was dropped for being past the allowance.
struct Gap {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

struct OutputFile {
  std::string path;
  tl::expected<std::string, std::string> content;
};

struct RunResult {
  std::string id;
  RunStatus status = RunStatus::sandbox_lost;
  std::optional<int> exit_code;
  std::array<Gap, 2> gaps;  // Indexed by OutputStream.
  std::vector<OutputFile> files;
  std::vector<Denial> denials;
  std::string backend;
  PlacementReason placement = PlacementReason::pinned;
  bool warm = false;
  Duration wait{};
  Duration run{};
  double cost_usd = 0;
};

}  // namespace sandfleet
