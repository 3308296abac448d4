#include "services/builds/buildah_output.hpp"

#include <fmt/core.h>

namespace sandfleet {

BuildahLine BuildahOutput::read(std::string line) {
  // "STEP 4/9: RUN ..." follows on the same line if a script's last output has no line break.
  if (const std::size_t own = line.rfind(fmt::format("STEP {}/", instructions_ + 1)); own != std::string::npos) {
    is_at_last_instruction_ = line.find(fmt::format("/{}: ", ++instructions_), own) != std::string::npos;
    const bool is_script = line.find(": RUN ", own) != std::string::npos;
    return {line.substr(0, own), is_script && scripts_++ > 0};
  }
  if (const std::size_t own = line.rfind("subprocess exited with status "); own != std::string::npos)
    return {line.substr(0, own)};
  if (line.starts_with("Error: building at STEP")) {
    constexpr std::string_view kStatus = "exit status ";
    failure_ = line.substr(std::min(line.find("\": "), line.size() - 3) + 3);
    if (const std::size_t status = failure_.rfind(kStatus); status != std::string::npos)
      failure_ = "it exited with " + failure_.substr(status + kStatus.size());
    return {};
  }
  is_committing_ = is_committing_ || (is_at_last_instruction_ && line.starts_with("COMMIT "));
  if (is_committing_ && !line.starts_with("Error")) return {};
  return {std::move(line)};
}

}  // namespace sandfleet
