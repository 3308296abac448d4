#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace sandfleet {

// The records of long-lived sandboxes, snapshots and volumes, by their id, in a SQLite file of their own. They hold
// secrets and variables, which the ledger must not, so only the file's owner may read it. The daemon keeps the table
// open for its whole life. Its calls block, and throw on failure.
class SandboxTable {
 public:
  enum class Kind : std::uint8_t { sandbox, snapshot, volume };
  // Each record as bytes, or nothing to delete it.
  using Changes = std::map<std::pair<Kind, std::string>, std::optional<std::string>>;

  explicit SandboxTable(const std::string& path);
  ~SandboxTable();

  // A daemon may have the file meanwhile. A missing file has no records.
  [[nodiscard]] static std::map<std::string, std::string> read_all(const std::string& path, Kind kind);
  // Makes all of the changes or none, and returns once they are on the disk.
  void write(const Changes& changes);

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace sandfleet
