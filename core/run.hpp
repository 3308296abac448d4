// The request and the result of a run: one program in a single-use sandbox.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/outcome.hpp"
#include "core/process.hpp"
#include "core/sandbox.hpp"

namespace sandfleet {

inline constexpr std::size_t kMaxOutputFileBytes = 32 * kMiB;  // The limit on all of a run's output files together.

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
  std::optional<Duration> longest_wait;  // How long the run may wait for a sandbox.
  std::vector<InputFile> files;
  std::vector<std::string> output_files;
  bool is_output_text = true;
  Attribution payer;
  std::int64_t size_bytes = 0;  // The size of the client's request.
  std::string id;               // Empty to have an id generated.
  RunKey key;
  std::vector<std::string> command;  // If set, replaces both the template's command and `code`.
  bool is_template_waived = false;   // Allows this run even if the tenant may not use the template.
  Mask mask;                         // Removes secrets from the host names in the run's denials.
};

// The middle part of an output stream, dropped because the stream exceeded its size limit.
struct Gap {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

struct OutputFile {
  std::string path;
  tl::expected<std::string, std::string> content;  // The file's bytes, or why they could not be read.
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
