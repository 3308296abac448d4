#pragma once

#include "guest/link.hpp"
#include "guest/stream.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Sends one file to the daemon.
class FileStream final : public Stream {
 public:
  FileStream(Link& link, std::uint32_t id) : link_(link), id_(id) {}

  void handle(const Frame& frame) override;
  void watch(PollSet& poll) const override;
  bool advance(const PollSet& poll) override;

 private:
  void open(const std::string& path, std::size_t most_bytes);
  void fail(std::string_view cause);

  Link& link_;
  std::uint32_t id_;
  UniqueFd file_;
  std::size_t unsent_ = 0;
  std::size_t credit_ = kWindowBytes;
};

}  // namespace sandfleet
