#pragma once

#include <string>
#include <string_view>

#include "core/files.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Starts the name that a draft has on its way to replacing a file, and all along on a file system without
// O_TMPFILE. Watches do not report such names.
inline constexpr std::string_view kDraftPrefix = ".sandfleet-upload-";

// An unnamed draft gets its name through /proc/self/fd. A guest whose root has no /proc gives that folder here.
void link_drafts_through(int own_descriptors);

// The bytes of an upload, kept in a file of their own until all have arrived. So an upload that fails or is abandoned
// changes nothing and leaves nothing, and two uploads to one path do not mix. The upload's stream owns the draft.
// Failures throw std::system_error.
class UploadDraft {
 public:
  // Fails at once if `path` exists and cannot be overwritten. `rights` and `replaces` are as in UploadOptions.
  UploadDraft(std::string path, FileRights rights, bool replaces);
  UploadDraft(const UploadDraft&) = delete;
  UploadDraft& operator=(const UploadDraft&) = delete;
  ~UploadDraft();

  void append(std::string_view bytes);

  // Makes the file's missing parents, and gives the file the draft's content, which is synced. The draft takes the
  // file's place in one step, with the file's mode. It is copied into the file only if the file would otherwise lose
  // its hard links, owner or extended attributes, or if the draft cannot be linked there.
  void commit();

 private:
  [[nodiscard]] bool take_name() const;
  [[nodiscard]] bool rename_over_file() const;
  void copy_to_file() const;
  void drop_name();

  std::string path_;
  FileRights rights_;
  bool replaces_;
  std::string folder_;  // The file's nearest ancestor that existed at the start, with a final slash.
  UniqueFd draft_;
  std::string draft_name_;  // Empty unless the file system has no unnamed files.
};

}  // namespace sandfleet
