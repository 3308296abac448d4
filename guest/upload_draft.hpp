#pragma once

#include <string>
#include <string_view>

#include "os/unique_fd.hpp"

namespace sandfleet {

// On a file system without O_TMPFILE, a draft is created with this prefix and a random ending, and unlinked at once.
inline constexpr std::string_view kDraftPrefix = ".sandfleet-upload-";

// The bytes of an upload, kept in an unnamed file until all have arrived. So an upload that fails or is abandoned
// changes nothing and leaves nothing, and two uploads to one path do not mix. The upload's stream owns the draft.
// Failures throw std::system_error.
class UploadDraft {
 public:
  // Fails at once if `path` exists and cannot be overwritten.
  explicit UploadDraft(std::string path);

  void append(std::string_view bytes);

  // Makes the file's missing parents, and gives the file the draft's content.
  void commit();

 private:
  [[nodiscard]] UniqueFd open_target() const;

  std::string path_;
  std::string folder_;  // The file's nearest ancestor that existed at the start, with a final slash.
  UniqueFd draft_;
};

}  // namespace sandfleet
