// Access to the files of a long-lived sandbox or a volume. Paths are absolute, and resolve inside that. Failures throw
// Refused. The caller owns each object, which may outlive its sandbox. A request on `stop` makes its waits fail.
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

  // Returns the next piece of the file, or an empty string at the end.
  [[nodiscard]] virtual Task<std::string> read() = 0;
};

// An upload that is dropped before `finish` leaves the file as it was.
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

  // The first call returns no events, and completes once the watch is in place.
  [[nodiscard]] virtual Task<std::vector<FileEvent>> next_events() = 0;
};

class Listing {
 public:
  virtual ~Listing() = default;

  // Returns the next few entries, or none at the end. If the folder cannot be listed, the first call throws.
  [[nodiscard]] virtual Task<std::vector<FileEntry>> next_entries() = 0;
};

// The file operations of one sandbox, from Sandbox::files.
class Files {
 public:
  virtual ~Files() = default;

  [[nodiscard]] virtual std::unique_ptr<Download> download(const std::string& path, std::stop_token stop) = 0;
  [[nodiscard]] virtual std::unique_ptr<Upload> upload(const std::string& path, std::stop_token stop,
                                                       const UploadOptions& options = {}) = 0;
  [[nodiscard]] virtual std::unique_ptr<Watch> watch(const std::string& path, bool is_recursive,
                                                     std::stop_token stop) = 0;
  [[nodiscard]] virtual std::unique_ptr<Listing> list(const std::string& path, int depth, std::stop_token stop) = 0;

  // For any operation but `list`. Returns the resulting entry, which is empty after `remove`.
  [[nodiscard]] virtual Task<FileEntry> carry_out(FileRequest request, std::stop_token stop) = 0;
};

}  // namespace sandfleet
