#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Makes the images of empty disks. mke2fs is slow, so it runs once for each size, and the few blocks that it writes are
// kept in memory and copied. A DiskStore owns one. The calls block, may come from any thread, and throw the cause.
class BlankDisks {
 public:
  // `scratch` is a folder in memory.
  explicit BlankDisks(std::string scratch) : scratch_(std::move(scratch)) {}

  // Creates the sparse file `image`, for a disk that holds `bytes` and `files`. The file is not synced.
  [[nodiscard]] UniqueFd write(const std::string& image, std::int64_t bytes, int files);

 private:
  struct Blank {
    std::int64_t size = 0;
    std::map<std::int64_t, std::string> extents;  // By offset.
  };

  [[nodiscard]] std::shared_ptr<const Blank> blank_for(std::int64_t bytes, int files);
  [[nodiscard]] Blank make(std::int64_t bytes, int files) const;

  std::string scratch_;
  std::mutex mutex_;
  std::map<std::pair<std::int64_t, int>, std::shared_ptr<const Blank>> blanks_;
};

}  // namespace sandfleet
