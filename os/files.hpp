#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "os/unique_fd.hpp"

// Blocking file and descriptor calls. Failures throw std::system_error, which names the file.
namespace sandfleet {

// The descriptor is close-on-exec, like every descriptor that this file makes.
[[nodiscard]] UniqueFd open_file(const std::string& path, int flags, mode_t mode = 0);

[[nodiscard]] UniqueFd copy_descriptor(int fd);

// A path to the open file itself, which holds whatever has become of the file's own path.
[[nodiscard]] std::string path_of_descriptor(int fd);

[[nodiscard]] std::string read_all(int fd, std::string_view name);  // Fails past 1 GiB, as a pipe may never end.
[[nodiscard]] std::string read_file(const std::string& path);

void write_all(int fd, std::string_view bytes, std::string_view name);
void write_file(const std::string& path, std::string_view bytes, mode_t mode = 0666);

// Replaces the file atomically: a reader or a crash sees the old content or the new. Only the owner may read the file.
void replace_file(const std::string& path, std::string_view bytes);

// Makes the names in a folder last through a power cut.
void sync_folder(const std::string& path);

// Returns an unnamed file in memory that holds `bytes`, positioned at its start.
[[nodiscard]] UniqueFd memory_file(std::string_view bytes);

struct Pipe {
  UniqueFd read;
  UniqueFd write;
};
[[nodiscard]] Pipe make_pipe();

struct SocketPair {
  UniqueFd ours;
  UniqueFd theirs;
};
[[nodiscard]] SocketPair make_socket_pair(int type);

}  // namespace sandfleet
