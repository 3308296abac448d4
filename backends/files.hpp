// A long-lived sandbox's files. Paths are absolute, and resolve inside the sandbox. Failures throw Refused.
// These objects may outlive their sandbox, and `stop` makes their waits fail.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "async/task.hpp"
#include "core/files.hpp"

namespace sandfleet {

class Download {
 public:
  virtual ~Download() = default;

  // Empty at the end.
  [[nodiscard]] virtual Task<std::string> read() = 0;
};

// One that is dropped before it has finished leaves the file as it was.
class Upload {
 public:
  virtual ~Upload() = default;

  // Completes when the sandbox has room for more.
  [[nodiscard]] virtual Task<> write(std::string bytes) = 0;
  [[nodiscard]] virtual Task<> finish() = 0;
};

class Watch {
 public:
  virtual ~Watch() = default;

  // The first call gives none, once the watch is in place.
  [[nodiscard]] virtual Task<std::vector<FileEvent>> next_events() = 0;
};

class Listing {
 public:
  virtual ~Listing() = default;

  // The next few entries, or none at the end. A folder that cannot be listed fails the first call.
  [[nodiscard]] virtual Task<std::vector<FileEntry>> next_entries() = 0;
};

class Files {
 public:
  virtual ~Files() = default;

  [[nodiscard]] virtual std::unique_ptr<Download> download(const std::string& path, std::stop_token stop) = 0;
  [[nodiscard]] virtual std::unique_ptr<Upload> upload(const std::string& path, std::stop_token stop) = 0;
  [[nodiscard]] virtual std::unique_ptr<Watch> watch(const std::string& path, bool is_recursive,
                                                     std::stop_token stop) = 0;
  [[nodiscard]] virtual std::unique_ptr<Listing> list(const std::string& path, int depth, std::stop_token stop) = 0;

  // For any operation but `list`. Gives the entry that it leaves, which is an empty one after `remove`.
  [[nodiscard]] virtual Task<FileEntry> carry_out(FileRequest request, std::stop_token stop) = 0;
};

}  // namespace sandfleet
