#include "worker/disks/folder_archive.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cstdint>
#include <cstring>
#include <memory_resource>
#include <string>
#include <unordered_map>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/disks/space.hpp"

namespace sandfleet {
namespace {

constexpr std::string_view kArchiveMagic = "sandfleet folder 1\n";

// Starts each entry, and is followed by the entry's name. Then a symbolic link has its target, and a file its extents.
// A folder has its entries, and then a nameless record with the folder's own mode and times.
struct ArchiveRecord {
  std::uint32_t mode = 0;
  std::uint32_t name_bytes = 0;
  std::int64_t size = 0;
  std::array<timespec, 2> times{};  // Of the last access and the last change.
  // For a file with several hard links: a number that they share, and how many of them come before and after this one.
  std::uint64_t link_group = 0;
  std::uint32_t links_before = 0;
  std::uint32_t links_after = 0;
};
static_assert(sizeof(ArchiveRecord) == 64);

// Is followed by that much of a file's content. An empty extent ends the file.
struct ArchiveExtent {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

// Memory straight from the kernel. Another thread may have held the allocator's lock at the fork.
class MappedMemory final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    void* const memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) exit_with_errno("mmap");
    return memory;
  }
  void do_deallocate(void* memory, std::size_t bytes, std::size_t /*alignment*/) override { ::munmap(memory, bytes); }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

[[noreturn]] void exit_with(int error, std::string_view doing) {
  errno = error;
  exit_with_errno(doing);
}

UniqueFd open_folder_at(int parent, const char* name) {
  return UniqueFd(or_exit(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_NOATIME), "opening a folder"));
}

// Calls `visit(parent, name, status)` for all that is below `top`, a folder before its entries. Calls
// `leave(parent, name, status)` for a folder after them. With no recursion, no paths and one descriptor, it takes a
// tree of any depth.
void walk_tree(int top, const auto& visit, const auto& leave) {
  struct Step {
    std::pmr::string name;
    bool is_leaving = false;
  };
  MappedMemory mapped;
  std::pmr::monotonic_buffer_resource memory(&mapped);
  std::pmr::vector<Step> steps(&memory);
  UniqueFd folder;
  const auto enter = [&](int parent, const char* name) {
    folder = open_folder_at(parent, name);
    alignas(dirent64) std::array<char, 16'384> entries{};
    while (const ssize_t size = or_exit(::getdents64(folder.get(), entries.data(), entries.size()), "listing")) {
      for (ssize_t offset = 0; offset < size;) {
        const std::string_view child = &entries[offset + offsetof(dirent64, d_name)];
        if (child != "." && child != "..") steps.push_back({std::pmr::string(child, &memory)});
        decltype(dirent64::d_reclen) entry_bytes = 0;
        std::memcpy(&entry_bytes, &entries[offset + offsetof(dirent64, d_reclen)], sizeof entry_bytes);
        offset += entry_bytes;
      }
    }
  };

  for (enter(top, "."); !steps.empty();) {
    const Step step = std::move(steps.back());
    steps.pop_back();
    const char* const name = step.name.c_str();
    if (step.is_leaving) folder = open_folder_at(folder.get(), "..");
    struct stat status{};
    or_exit(::fstatat(folder.get(), name, &status, AT_SYMLINK_NOFOLLOW), "reading a file's status");
    if (step.is_leaving) {
      leave(folder.get(), name, status);
      continue;
    }
    visit(folder.get(), name, status);
    if (!S_ISDIR(status.st_mode)) continue;
    steps.push_back({std::pmr::string(step.name, &memory), /*is_leaving=*/true});
    enter(folder.get(), name);
  }
}

class FolderArchiveWriter {
 public:
  explicit FolderArchiveWriter(int archive) : archive_(archive) {}

  void write(int top) {
    put(kArchiveMagic.data(), kArchiveMagic.size());
    walk_tree(
        top, [&](int parent, const char* name, const struct stat& status) { put_entry(parent, name, status); },
        [&](int /*parent*/, const char* /*name*/, const struct stat& status) { put_record("", status); });
    struct stat status{};
    or_exit(::fstat(top, &status), "reading the folder's status");
    put_record("", status);
  }

 private:
  void put(const void* data, std::size_t bytes) const {
    for (std::string_view rest(static_cast<const char*>(data), bytes); !rest.empty();)
      rest.remove_prefix(or_exit(::write(archive_, rest.data(), rest.size()), "writing the archive"));
  }

  void require_room(std::int64_t bytes) const {
    struct statfs status{};
    or_exit(::fstatfs(archive_, &status), "measuring the host's disk");
    const Space host = space_in(status);
    if (host.available - bytes < reserve_of(host)) exit_with(ENOSPC, "the host's disk is nearly full");
  }

  ArchiveRecord put_record(std::string_view name, const struct stat& status) {
    ArchiveRecord record{.mode = status.st_mode,
                         .name_bytes = static_cast<std::uint32_t>(name.size()),
                         .size = status.st_size,
                         .times = {status.st_atim, status.st_mtim}};
    if (!S_ISDIR(status.st_mode) && status.st_nlink > 1) {
      record.link_group = status.st_ino;
      record.links_before = links_seen_[status.st_ino]++;
      record.links_after = static_cast<std::uint32_t>(status.st_nlink) - record.links_before - 1;
    }
    require_room(sizeof record);
    put(&record, sizeof record);
    put(name.data(), name.size());
    return record;
  }

  void put_entry(int parent, const char* name, const struct stat& status) {
    if (S_ISSOCK(status.st_mode)) return;
    if (put_record(name, status).links_before > 0) return;
    if (S_ISREG(status.st_mode)) put_content(parent, name);
    if (S_ISLNK(status.st_mode)) {
      std::array<char, PATH_MAX> target{};
      put(target.data(), or_exit(::readlinkat(parent, name, target.data(), target.size()), "reading a link"));
    }
  }

  void put_content(int parent, const char* name) const {
    constexpr off_t kLongestExtent = 4 << 20;  // The host's room is checked for each.
    const UniqueFd file(
        or_exit(::openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NOATIME | O_NONBLOCK), "opening a file"));
    off_t hole = 0;
    for (off_t offset = 0; (offset = ::lseek(file.get(), offset, SEEK_DATA)) >= 0;) {
      if (hole <= offset) hole = or_exit(::lseek(file.get(), offset, SEEK_HOLE), "finding a hole");
      const ArchiveExtent extent{offset, std::min(hole - offset, kLongestExtent)};
      require_room(extent.bytes);
      put(&extent, sizeof extent);
      for (const off_t end = offset + extent.bytes; offset < end;) {
        if (or_exit(::sendfile(archive_, file.get(), &offset, end - offset), "writing the archive") == 0)
          exit_with(EBUSY, "a file has changed");
      }
    }
    if (errno != ENXIO) exit_with_errno("finding a file's data");  // ENXIO: there is no more.
    const ArchiveExtent last;
    put(&last, sizeof last);
  }

  int archive_;
  MappedMemory mapped_;
  std::pmr::monotonic_buffer_resource memory_{&mapped_};
  std::pmr::unordered_map<ino_t, std::uint32_t> links_seen_{&memory_};
};

class FolderArchiveReader {
 public:
  FolderArchiveReader(int top, int archive) : top_(top), archive_(archive) {
    std::array<char, kArchiveMagic.size()> magic{};
    take(magic.data(), magic.size());
    if (std::string_view(magic.data(), magic.size()) != kArchiveMagic) exit_as_damaged();
  }

  void read() {
    UniqueFd folder = open_folder_at(top_, ".");
    for (std::int64_t depth = 0; depth >= 0;) {
      ArchiveRecord record;
      take(&record, sizeof record);
      if (record.name_bytes == 0) {
        set_mode_and_times(folder.get(), ".", record);
        if (--depth >= 0) folder = open_folder_at(folder.get(), "..");
        continue;
      }
      const auto name = take_text<NAME_MAX + 1>(record.name_bytes);
      const std::string_view text = name.data();
      if (text == "." || text == ".." || text.find('/') != std::string_view::npos) exit_as_damaged();
      if (S_ISDIR(record.mode)) {
        or_exit(::mkdirat(folder.get(), name.data(), 0700), "making a folder");
        folder = open_folder_at(folder.get(), name.data());
        ++depth;
      } else {
        if (record.links_before == 0) make_file(folder.get(), name.data(), record);
        if (record.links_before + record.links_after > 0) join_link_group(folder.get(), name.data(), record);
      }
    }
  }

 private:
  [[noreturn]] static void exit_as_damaged() { exit_with(EBADMSG, "the archive is damaged"); }

  static void set_mode_and_times(int parent, const char* name, const ArchiveRecord& record) {
    if (!S_ISLNK(record.mode)) or_exit(::fchmodat(parent, name, record.mode & ALLPERMS, 0), "setting a mode");
    or_exit(::utimensat(parent, name, record.times.data(), AT_SYMLINK_NOFOLLOW), "setting a file's times");
  }

  void take(void* data, std::size_t bytes) const {
    if (or_exit(::read(archive_, data, bytes), "reading the archive") != static_cast<ssize_t>(bytes)) exit_as_damaged();
  }

  template <std::size_t kCapacity>
  [[nodiscard]] std::array<char, kCapacity> take_text(std::size_t bytes) const {
    if (bytes >= kCapacity) exit_as_damaged();
    std::array<char, kCapacity> text{};
    take(text.data(), bytes);
    return text;
  }

  void make_file(int parent, const char* name, const ArchiveRecord& record) const {
    if (S_ISREG(record.mode)) {
      const UniqueFd file(or_exit(::openat(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600), "making a file"));
      or_exit(::ftruncate(file.get(), record.size), "sizing a file");
      take_content(file.get());
    } else if (S_ISLNK(record.mode)) {
      or_exit(::symlinkat(take_text<PATH_MAX>(record.size).data(), parent, name), "making a link");
    } else {
      or_exit(::mknodat(parent, name, record.mode, 0), "making a FIFO");
    }
    set_mode_and_times(parent, name, record);
  }

  void take_content(int file) const {
    while (true) {
      ArchiveExtent extent;
      take(&extent, sizeof extent);
      if (extent.bytes == 0) return;
      or_exit(::lseek(file, extent.offset, SEEK_SET), "seeking in a file");
      while (extent.bytes > 0) {
        const ssize_t count = or_exit(::sendfile(file, archive_, nullptr, extent.bytes), "writing a file");
        if (count == 0) exit_as_damaged();
        extent.bytes -= count;
      }
    }
  }

  // The first link of a group may lie too deep for any path, so the group gets a spare link in the top folder. That one
  // becomes the group's last link, so a folder that was at its cap in files still fits.
  void join_link_group(int parent, const char* name, const ArchiveRecord& record) const {
    std::array<char, 64> spare{};
    constexpr std::string_view kPrefix = ".sandfleet-hard-link-";
    std::to_chars(std::ranges::copy(kPrefix, spare.data()).out, &spare.back(), record.link_group);
    if (record.links_before == 0) {
      or_exit(::linkat(parent, name, top_, spare.data(), 0), "making a hard link");
    } else if (record.links_after > 0) {
      or_exit(::linkat(top_, spare.data(), parent, name, 0), "making a hard link");
    } else {
      or_exit(::renameat(top_, spare.data(), parent, name), "making a hard link");
    }
  }

  int top_;
  int archive_;
};

}  // namespace

void exit_with_errno(std::string_view doing) {
  const int error = errno;
  [[maybe_unused]] const ssize_t count = ::write(STDERR_FILENO, doing.data(), doing.size());
  ::_exit(error);
}

void write_folder_archive(int folder, int archive) { FolderArchiveWriter(archive).write(folder); }

void read_folder_archive(int folder, int archive) {
  FolderArchiveReader reader(folder, archive);
  walk_tree(
      folder,
      [](int parent, const char* name, const struct stat& status) {
        if (!S_ISDIR(status.st_mode)) or_exit(::unlinkat(parent, name, 0), "deleting a file");
      },
      [](int parent, const char* name, const struct stat& /*status*/) {
        or_exit(::unlinkat(parent, name, AT_REMOVEDIR), "deleting a folder");
      });
  reader.read();
}

}  // namespace sandfleet
