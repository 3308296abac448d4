#include "worker/worker_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include <chrono>
#include <thread>

#include "core/at_exit.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/protocol/folder_socket.hpp"
#include "worker/protocol/protocol.hpp"

namespace sandfleet {
namespace {

const char* subfolder_name(bool has_root) { return has_root ? "worker" : "worker-rootless"; }

struct stat status_of(const UniqueFd& file) {
  struct stat status{};
  checked(::fstat(file.get(), &status), "fstat");
  return status;
}

// This thread uses files as `user` for as long as the result is kept. Without root, nothing changes.
AtExit use_files_as(uid_t user) {
  return AtExit([before = ::setfsuid(user)] { ::setfsuid(before); });
}

// Waits a moment, because a worker that has just closed its socket or been killed still has the lock.
void lock_out_other_workers(const UniqueFd& lock, const std::string& data_folder) {
  struct flock whole{.l_type = F_WRLCK};
  for (int attempt = 0; ::fcntl(lock.get(), F_SETLK, &whole) < 0; ++attempt) {
    if (errno != EAGAIN && errno != EACCES) checked(-1, "locking the data folder " + data_folder);
    if (attempt == 300) throw std::runtime_error("another sandfleet worker is using the data folder " + data_folder);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

WorkerFolder::WorkerFolder(const std::string& data_folder)
    : data_folder_(open_file(data_folder, O_RDONLY | O_DIRECTORY)), owner_(status_of(data_folder_).st_uid) {
  {
    const AtExit restore = use_files_as(owner_);
    lock_.reset(
        checked(::openat(data_folder_.get(), protocol::kLockName, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600),
                data_folder + "/" + protocol::kLockName));
  }
  lock_out_other_workers(lock_, data_folder);

  const char* name = subfolder_name(::geteuid() == 0);
  const std::string path = data_folder + "/" + name;
  if (::mkdirat(data_folder_.get(), name, 0755) < 0 && errno != EEXIST) checked(-1, path);
  const UniqueFd own(
      checked(::openat(data_folder_.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), path));
  const mode_t forbidden = ::geteuid() == 0 ? 022 : 002;  // Kubernetes makes a volume's folders writable to its group.
  if (const struct stat status = status_of(own); status.st_uid != ::geteuid() || (status.st_mode & forbidden) != 0) {
    throw std::runtime_error(
        fmt::format("{0} must belong to the worker's user alone. If you trust what it holds: chown -R {1} {0} && chmod "
                    "-R go-w {0}",
                    path, ::geteuid()));
  }
  checked(::fchdir(own.get()), path);
}

UniqueFd WorkerFolder::listen() const {
  const AtExit restore = use_files_as(owner_);
  return listen_in_folder(data_folder_.get());
}

WorkerFolder::~WorkerFolder() { ::unlinkat(data_folder_.get(), protocol::kSocketName, 0); }

std::string WorkerFolder::other_subfolder() const {
  return fmt::format("{}/{}", path_of_descriptor(data_folder_.get()), subfolder_name(::geteuid() != 0));
}

}  // namespace sandfleet
