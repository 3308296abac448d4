// The guest's file operations. Failures throw std::system_error.
#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "core/files.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

void make_parent_folders(const std::string& path);
void set_rights(const std::string& path, const FileRights& rights);

// Opens `path` only if it is a regular file. An untrusted program chose what is there: a FIFO must not block the
// supervisor, and a link must not lead into the supervisor's /proc entries.
[[nodiscard]] UniqueFd open_regular_file(const std::string& path, int flags, struct stat& status);

// Returns the names sorted, without "." and "..".
[[nodiscard]] std::vector<std::string> names_in(const std::string& folder);

[[nodiscard]] std::string path_below(const std::string& folder, const std::string& name);
[[nodiscard]] bool is_real_folder(const std::string& path);
void require_folder(const std::string& path);  // Throws unless the caller can enter the folder.

[[nodiscard]] std::vector<FileEntry> carry_out(const FileRequest& request);

}  // namespace sandfleet
