#include "services/builds/archive.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "core/outcome.hpp"
#include "images/size_guard.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

constexpr std::int64_t kMostTenantsBytes = 8 * kGiB;
constexpr std::size_t kPieceBytes = 64 * kKiB;

}  // namespace

Archive::~Archive() { tenants_bytes_ -= bytes_; }

Task<> Archive::append(std::string bytes) {
  if (tenants_bytes_ + std::ssize(bytes) > kMostTenantsBytes) {
    throw Refused(
        RefusalCode::body_too_large,
        fmt::format("the archives of a tenant's unfinished builds may take {} GiB", kMostTenantsBytes / kGiB));
  }
  bytes_ += std::ssize(bytes);
  tenants_bytes_ += std::ssize(bytes);
  std::function<void()> write = [&] {
    check_host_room(folder_);
    if (!file_) file_ = open_file(folder_, O_TMPFILE | O_RDWR, 0600);
    write_all(file_.get(), bytes, "the archive");
  };
  try {
    co_await thread_.run(std::move(write));
  } catch (const std::runtime_error& error) {
    throw Refused(RefusalCode::disk_full, fmt::format("cannot keep the archive: {}", error.what()));
  }
}

Task<> Archive::copy_to(Upload& upload) const {
  for (std::int64_t at = 0; at < bytes_; at += kPieceBytes) {
    std::string piece(kPieceBytes, '\0');
    std::function<void()> read = [&] {
      piece.resize(checked(::pread(file_.get(), piece.data(), piece.size(), at), "reading the archive"));
    };
    co_await thread_.run(std::move(read));
    co_await upload.write(std::move(piece));
  }
  co_await upload.finish();
}

}  // namespace sandfleet
