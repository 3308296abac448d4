#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace sandfleet::test {

// The place of a database in a temporary folder, and a second connection to it.
class LedgerFile {
 public:
  LedgerFile();
  LedgerFile(const LedgerFile&) = delete;
  LedgerFile& operator=(const LedgerFile&) = delete;
  ~LedgerFile();

  [[nodiscard]] std::string path() const { return folder_ / "ledger.db"; }

  // Each row as text, with `|` between its columns and `null` for a null.
  [[nodiscard]] std::vector<std::string> rows(const std::string& query) const;
  void execute(const std::string& statements) const;

  // Until `repair`, a commit that adds a row or a heartbeat fails with this cause.
  static constexpr const char* kFault = "the disk is full";
  void break_writes() const;
  void repair() const;

 private:
  std::filesystem::path folder_;
};

}  // namespace sandfleet::test
