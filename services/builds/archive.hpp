#pragma once

#include <stop_token>
#include <string>

#include "async/thread_pool.hpp"
#include "backends/files.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// A tar file that a client has uploaded for a build's COPY. The daemon never looks inside. It is an unnamed file in the
// data folder, so it goes with this object, and after a crash. Its calls throw Refused.
class Archive {
 public:
  // `tenants_bytes` counts all of one tenant's archives. It and `thread` must outlive this object.
  Archive(std::string folder, ThreadPool& thread, std::int64_t& tenants_bytes)
      : folder_(std::move(folder)), thread_(thread), tenants_bytes_(tenants_bytes) {}
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  [[nodiscard]] Task<> append(std::string bytes);
  [[nodiscard]] Task<> copy_to(Upload& upload) const;

 private:
  std::string folder_;
  ThreadPool& thread_;
  std::int64_t& tenants_bytes_;
  UniqueFd file_;
  std::int64_t bytes_ = 0;
};

}  // namespace sandfleet
