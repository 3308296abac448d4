#pragma once

#include <string>
#include <vector>

#include "tests/support/temp_folder.hpp"

namespace sandfleet::test {

// The place of a database in a temporary folder, and a second connection to it.
class LedgerFile {
 public:
  [[nodiscard]] std::string path() const { return folder_.file("ledger.db"); }
  // The place of another file in the same folder.
  [[nodiscard]] std::string beside(const std::string& name) const { return folder_.file(name); }

  // Each row as text, with `|` between its columns and `null` for a null.
  [[nodiscard]] std::vector<std::string> rows(const std::string& query) const;
  void execute(const std::string& statements) const;

  // Until `repair`, a commit that adds a row or a heartbeat fails with this cause.
  static constexpr const char* kFault = "the disk is full";
  void break_writes() const;
  void repair() const;

 private:
  TempFolder folder_;
};

}  // namespace sandfleet::test
