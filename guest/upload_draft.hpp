#pragma once

#include <string>
#include <string_view>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Where a file system has no unnamed files, a draft has this name, and a random ending, for the moment of its making.
inline constexpr std::string_view kDraftPrefix = ".sandfleet-upload-";

// The bytes of an upload, kept in an unnamed file until all have come. So an upload that fails or is abandoned changes
// nothing and leaves nothing, and two uploads to one path do not mix. Failures throw std::system_error.
class UploadDraft {
 public:
  // Fails at once if `path` is something that could not be overwritten.
  explicit UploadDraft(std::string path);

  void append(std::string_view bytes);

  // Makes the file's missing parents, and gives the file the draft's content.
  void commit();

 private:
  [[nodiscard]] UniqueFd open_target() const;

  std::string path_;
  std::string folder_;  // The nearest one above the file that existed at the start. It ends with a slash.
  UniqueFd draft_;
};

}  // namespace sandfleet
