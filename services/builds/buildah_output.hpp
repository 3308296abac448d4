#pragma once

#include <string>

namespace sandfleet {

struct BuildahLine {
  std::string printed;         // The part that a script has printed.
  bool begins_script = false;  // Set for each script but the first.
};

// Tells buildah's own lines from those of the scripts, while it builds a `dockerfile_of`. A tenant did not write that
// Dockerfile, and should see only its own steps. A script that imitates buildah misleads only its own log.
class BuildahOutput {
 public:
  [[nodiscard]] BuildahLine read(std::string line);

  // Why an instruction failed. Empty if none has.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  int instructions_ = 0;
  int scripts_ = 0;
  bool is_at_last_instruction_ = false;
  bool is_committing_ = false;
  std::string failure_;
};

}  // namespace sandfleet
