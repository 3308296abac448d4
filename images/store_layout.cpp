#include "images/store_layout.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <sstream>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {

namespace fs = std::filesystem;

UniqueFd lock_store(const fs::path& store, int kind) {
  UniqueFd lock = open_file(store / "lock", O_RDWR | O_CREAT, 0600);
  checked(TEMP_FAILURE_RETRY(::flock(lock.get(), kind)), "locking the image store");
  return lock;
}

std::string format_layer_list(const std::vector<std::string>& layers) {
  std::string text;
  for (const std::string& layer : layers) text += fmt::format("layers/{}/files\n", layer);
  return text;
}

std::vector<std::string> read_layer_list(const fs::path& file) {
  std::vector<std::string> layers;
  std::istringstream lines(read_file(file));
  for (std::string line; std::getline(lines, line);) layers.push_back(fs::path(line).parent_path().filename());
  return layers;
}

void write_layer_size(const fs::path& layer, const TreeSize& size) {
  write_file(layer / "size", fmt::format("{} {}\n", size.bytes, size.files));
}

TreeSize read_layer_size(const fs::path& layer) {
  TreeSize size;
  std::istringstream(read_file(layer / "size")) >> size.bytes >> size.files;
  return size;
}

}  // namespace sandfleet
