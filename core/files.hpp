// The values that describe files in a sandbox, shared by the APIs, the daemon and the guest.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/time.hpp"

namespace sandfleet {

// What a client has noted on a file. Each entry is an extended attribute, whose name has kMetadataPrefix in front.
using FileMetadata = std::map<std::string, std::string>;
inline constexpr std::string_view kMetadataPrefix = "user.e2b.";
inline constexpr std::size_t kMostMetadataBytes = 4096;  // Of the attributes' names and values together.

struct FileEntry {
  std::string path;
  std::uint32_t mode = 0;         // As lstat gives it, including the file type.
  std::uint32_t target_mode = 0;  // For a link, the mode of its target, or 0 if it dangles. Otherwise `mode`.
  std::uint64_t size = 0;
  WallTime modified;
  bool is_users = false;  // Whether a user of the sandbox other than root owns the file.
  std::string link_target;
  FileMetadata metadata;
  // A guest from before an upgrade leaves these four at 0.
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  WallTime accessed;
  WallTime changed;

  [[nodiscard]] std::string name() const { return path.substr(path.rfind('/') + 1); }
};

// The owner and the permissions to give a file. What is not set stays as it is.
struct FileRights {
  std::optional<std::uint32_t> uid;
  std::optional<std::uint32_t> gid;
  std::optional<std::uint32_t> mode;
};

// A sandbox's guest may be too old for `rights` and `replaces`, so they are only for the files of a volume.
struct UploadOptions {
  FileMetadata metadata;
  FileRights rights;
  bool replaces = true;  // Otherwise the upload fails if the file exists.
};

// `make_folder` and `move` create missing parents. `remove` is recursive, and succeeds if the path does not exist.
// `set_rights` follows links.
enum class FileOperation : std::uint8_t { stat, list, make_folder, move, remove, set_rights };

// Who does a file operation.
struct FileUser {
  std::string name;               // Empty for the template's user.
  bool has_roots_access = false;  // No file's permissions stop it. What it makes is still its own.
};

struct FileRequest {
  FileOperation operation = FileOperation::stat;
  std::string path;
  std::string destination;  // Only for `move`.
  int depth = 1;            // Only for `list`: how many levels to descend.
  FileRights rights;        // Only for `make_folder` and `set_rights`, in a volume.
};

inline constexpr std::size_t kMostListedEntries = 50'000;

enum class FileChange : std::uint8_t { create, write, remove, rename, chmod };

struct FileEvent {
  FileChange change = FileChange::create;
  std::string name;                        // Relative to the folder that is watched.
  std::shared_ptr<const FileEntry> entry;  // Only if it was asked for, and the file still exists.
};

}  // namespace sandfleet
