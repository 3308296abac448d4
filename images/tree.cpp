#include "images/tree.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <string_view>

#include "core/at_exit.hpp"
#include "core/bytes.hpp"
#include "os/error.hpp"

namespace sandfleet {
namespace {

constexpr int kMostDepth = 512;

void walk(int parent, const char* name, int depth, const std::function<void(const TreeEntry&)>& visit) {
  if (depth > kMostDepth) throw std::runtime_error("the image has folders that are nested more than 512 deep");
  const int folder = ::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) return;
  DIR* listing = ::fdopendir(checked(folder, name));
  if (listing == nullptr) checked(-1, name);
  const AtExit close([listing] { ::closedir(listing); });
  while (const dirent* found = ::readdir(listing)) {  // NOLINT(concurrency-mt-unsafe): no other thread has `listing`.
    TreeEntry entry{.parent = folder, .name = &found->d_name[0]};
    if (const std::string_view own = entry.name; own == "." || own == "..") continue;
    if (::fstatat(folder, entry.name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0) continue;
    visit(entry);
    if (S_ISDIR(entry.status.st_mode)) walk(folder, entry.name, depth + 1, visit);
  }
}

}  // namespace

void visit_tree(const std::filesystem::path& folder, const std::function<void(const TreeEntry&)>& visit) {
  walk(AT_FDCWD, folder.c_str(), 0, visit);
}

void TreeSize::add(const TreeEntry& entry) {
  constexpr std::int64_t kBlock = 4 * kKiB;
  constexpr std::int64_t kBeyondAnyLimit = 1024 * kGiB;  // Keeps a sum of sparse files from overflowing.
  ++files;
  if (S_ISDIR(entry.status.st_mode)) bytes += kBlock;
  if (!S_ISREG(entry.status.st_mode)) return;
  const std::int64_t blocks = (std::min<std::int64_t>(entry.status.st_size, kBeyondAnyLimit) + kBlock - 1) / kBlock;
  // A file with several names counts once.
  bytes += blocks * kBlock / std::max<std::int64_t>(static_cast<std::int64_t>(entry.status.st_nlink), 1);
}

TreeSize& TreeSize::operator+=(const TreeSize& other) {
  bytes += other.bytes;
  files += other.files;
  return *this;
}

TreeSize measure_tree(const std::filesystem::path& folder) {
  TreeSize size;
  visit_tree(folder, [&](const TreeEntry& entry) { size.add(entry); });
  return size;
}

}  // namespace sandfleet
