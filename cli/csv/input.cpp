#include "cli/csv/input.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet::csv {
namespace {

constexpr std::size_t kChunkBytes = 65'536;
constexpr std::size_t kMostBytes = std::size_t{32} << 30;
constexpr const char* kTooLarge = "it is larger than the limit of 32 GiB";

}  // namespace

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kMostShown = 60;
  return fmt::format("{:?}{}", text.substr(0, kMostShown), text.size() > kMostShown ? "..." : "");
}

Input::Input(const std::string& path, Options options)
    : options_(std::move(options)),
      name_(path == "-" ? "standard input" : path),
      file_(path == "-" ? UniqueFd(checked(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), name_))
                        : open_file(path, O_RDONLY)) {
  struct stat status{};
  checked(::fstat(file_.get(), &status), name_);
  if (S_ISREG(status.st_mode)) {
    size_ = status.st_size;
    if (size_ > kMostBytes) fail(kTooLarge);
    // Count the lines first, which refuses a file that is too long far sooner than parsing would.
    if (size_ > options_.most_lines) {
      std::array<char, kChunkBytes> chunk{};
      for (std::size_t offset = 0; offset < size_; offset += chunk.size()) count_lines(read_at(offset, chunk));
    }
    return;
  }
  copy_.reset(std::tmpfile());
  if (!copy_) fail("no temporary file can be made for it: " + describe_errno(errno));
}

void Input::count_lines(std::string_view bytes) {
  line_feeds_ += std::ranges::count(bytes, '\n');
  if (bytes.find('\r') != std::string_view::npos) carriage_returns_ += std::ranges::count(bytes, '\r');
  if (std::max(line_feeds_, carriage_returns_) > options_.most_lines) {
    fail(fmt::format("it has more than the limit of {} lines", options_.most_lines));
  }
}

void Input::copy_pipe_until(std::size_t end) {
  std::array<char, kChunkBytes> chunk{};
  while (file_ && copied_ < end) {
    const ssize_t count = checked(TEMP_FAILURE_RETRY(::read(file_.get(), chunk.data(), chunk.size())), name_);
    if (count == 0) file_.reset();  // Read no more, because a terminal would wait for further input.
    const std::string_view bytes(chunk.data(), count);
    count_lines(bytes);
    write_all(fileno(copy_.get()), bytes, "the temporary copy of " + name_);
    copied_ += count;
    if (copied_ > kMostBytes) fail(kTooLarge);
  }
}

std::string_view Input::read_at(std::size_t offset, std::span<char> buffer) {
  if (copy_) copy_pipe_until(offset + buffer.size());
  const int fd = copy_ ? fileno(copy_.get()) : file_.get();
  const ssize_t count = TEMP_FAILURE_RETRY(::pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(offset)));
  const std::string_view bytes(buffer.data(), checked(count, name_));
  if (options_.progress) options_.progress(offset + bytes.size(), size_);
  return bytes;
}

void Input::fail(std::string_view complaint) const { throw Fault(fmt::format("{}: {}", name_, complaint)); }

void Input::fail_at(std::size_t line, std::string_view complaint) const {
  throw Fault(fmt::format("{}, line {}: {}", name_, line, complaint));
}

}  // namespace sandfleet::csv
