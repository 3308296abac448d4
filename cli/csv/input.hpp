#pragma once

#include <cstddef>
#include <cstdio>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "os/unique_fd.hpp"

namespace sandfleet::csv {

// Something is wrong with what a file holds.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A user's text in quotes, shortened and with its control characters escaped, for a message.
[[nodiscard]] std::string in_quotes(std::string_view text);

// A file's bytes, which any number of Rows may go through. What comes from a pipe is kept in a temporary file, so that
// it can be read again. A Sheet owns it, and the temporary file goes with it.
class Input {
 public:
  struct Options {
    std::size_t most_lines = 100'000'000;

    // Called at each read with the offset reached and the file's size, which is 0 for a pipe.
    std::function<void(std::size_t done, std::size_t total)> progress;
  };

  Input(const std::string& path, Options options);  // "-" is standard input.

  // Fills `buffer` unless the file ends first, and returns the part that it filled.
  [[nodiscard]] std::string_view read_at(std::size_t offset, std::span<char> buffer);

  [[nodiscard]] std::size_t size() const { return size_; }  // 0 for a pipe.

  [[noreturn]] void fail(std::string_view complaint) const;
  [[noreturn]] void fail_at(std::size_t line, std::string_view complaint) const;

 private:
  void copy_pipe_until(std::size_t end);
  void count_lines(std::string_view bytes);

  Options options_;
  std::string name_;
  UniqueFd file_;
  std::size_t size_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> copy_{nullptr, std::fclose};
  std::size_t copied_ = 0;
  std::size_t line_feeds_ = 0;
  std::size_t carriage_returns_ = 0;
};

}  // namespace sandfleet::csv
