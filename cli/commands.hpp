#pragma once

#include <optional>
#include <string>
#include <vector>

// Each returns the process's exit code, or throws what went wrong.
namespace sandfleet {

inline constexpr int kExitOurFailure = 125;

struct RunOptions {
  std::string template_name = "python";
  std::string file;  // "-" for standard input.
  std::optional<std::string> code;
  std::optional<std::string> input_file;
  std::optional<double> timeout_s;
  std::vector<std::string> variables;
  std::vector<std::string> labels;
  std::vector<std::string> files;
  std::vector<std::string> output_files;
};

int run_command(const RunOptions& options, const std::string& data_dir, const std::string& config_file);

int status_command(const std::string& data_dir, bool as_json);

int doctor_command(const std::string& config_file);

}  // namespace sandfleet
