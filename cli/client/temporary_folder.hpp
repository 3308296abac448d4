#pragma once

#include <string>

namespace sandfleet {

// A new folder in $TMPDIR that only this user can enter. It is removed, with all that is in it, when this object ends.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace sandfleet
