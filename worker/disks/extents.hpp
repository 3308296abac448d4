// Images share blocks with their copies, so their sizes do not add up. These functions find out which blocks are whose.
// They block, and throw std::system_error.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sandfleet {

// A run of a file's bytes that lie side by side in its file system.
struct Extent {
  std::int64_t offset = 0;    // In the file.
  std::int64_t position = 0;  // In the file system.
  std::int64_t bytes = 0;
};

// Writes the file out first, as a part that is only in memory has no position yet.
[[nodiscard]] std::vector<Extent> extents_of(int file);

// The blocks of one file system that have been met so far, each with the file and the offset where it was first met.
class KnownBlocks {
 public:
  struct Piece {
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
    int first_file = 0;
    std::int64_t first_offset = 0;
  };

  // Adds an extent of the file that the caller numbers `file`, and returns it in pieces, in order.
  std::vector<Piece> add(int file, const Extent& extent);

  // Adds the file at `path`, or all files below that folder. Returns the bytes that were not known yet.
  std::int64_t add_path(const std::string& path);

 private:
  std::map<std::int64_t, Piece> by_position_;
  std::int64_t bytes_ = 0;
};

}  // namespace sandfleet
