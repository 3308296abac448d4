#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "os/error.hpp"

namespace sandfleet::test {

// A new folder, which is deleted with its contents when this object is. It is in memory, as a disk's syncs would be
// most of a test's time.
class TempFolder {
 public:
  TempFolder() {
    if (::mkdtemp(path_.data()) == nullptr) checked(-1, path_);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string file(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = "/dev/shm/sandfleet-test-XXXXXX";
};

}  // namespace sandfleet::test
