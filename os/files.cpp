#include "os/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>

#include "os/error.hpp"

namespace sandfleet {

UniqueFd open_file(const std::string& path, int flags, mode_t mode) {
  return UniqueFd(checked(::open(path.c_str(), flags | O_CLOEXEC, mode), path));
}

UniqueFd copy_descriptor(int fd) { return UniqueFd(checked(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "copying a descriptor")); }

std::string path_of_descriptor(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

std::string read_all(int fd, std::string_view name) {
  constexpr std::size_t kMostBytes = std::size_t{1} << 30;
  std::string bytes;
  std::array<char, 4096> chunk{};
  while (const ssize_t count = checked(TEMP_FAILURE_RETRY(::read(fd, chunk.data(), chunk.size())), name)) {
    if (bytes.size() + count > kMostBytes) throw std::system_error(EFBIG, std::generic_category(), std::string(name));
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

std::string read_file(const std::string& path) { return read_all(open_file(path, O_RDONLY).get(), path); }

void write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    bytes.remove_prefix(checked(TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size())), name));
  }
}

void write_file(const std::string& path, std::string_view bytes, mode_t mode) {
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode).get(), bytes, path);
}

void replace_file(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".new";
  const UniqueFd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  write_all(file.get(), bytes, draft);
  checked(::fsync(file.get()), draft);
  checked(::rename(draft.c_str(), path.c_str()), path);
}

void sync_folder(const std::string& path) { checked(::fsync(open_file(path, O_RDONLY | O_DIRECTORY).get()), path); }

UniqueFd memory_file(std::string_view bytes) {
  UniqueFd file(checked(::memfd_create("sandfleet", MFD_CLOEXEC), "memfd_create"));
  write_all(file.get(), bytes, "memfd");
  checked(::lseek(file.get(), 0, SEEK_SET), "lseek");
  return file;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

SocketPair make_socket_pair(int type) {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

}  // namespace sandfleet
