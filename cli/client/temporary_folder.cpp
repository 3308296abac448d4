#include "cli/client/temporary_folder.hpp"

#include <cstdlib>
#include <filesystem>

#include "os/error.hpp"

namespace sandfleet {

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "sandfleet-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) checked(-1, path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace sandfleet
