// Work on a sandbox's files, from inside it. Failures throw std::system_error.
#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "core/files.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

void make_parent_folders(const std::string& path);

// The program chose what is at this path: a FIFO must not block us, nor a link lead into our own /proc entries.
[[nodiscard]] UniqueFd open_regular_file(const std::string& path, int flags, struct stat& status);

// In order.
[[nodiscard]] std::vector<std::string> names_in(const std::string& folder);

[[nodiscard]] std::string path_below(const std::string& folder, const std::string& name);
[[nodiscard]] bool is_real_folder(const std::string& path);
void require_folder(const std::string& path);

[[nodiscard]] std::vector<FileEntry> carry_out(const FileRequest& request);

}  // namespace sandfleet
