#pragma once

#include <optional>
#include <string>

#include "os/unique_fd.hpp"

namespace sandfleet {

// Where a daemon keeps its ledger, and where its clients find its address and key.
class DataFolder {
 public:
  // The default one, if `path` is empty.
  explicit DataFolder(const std::string& path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string ledger_path() const { return path_ + "/ledger.db"; }
  [[nodiscard]] std::string templates_path() const { return path_ + "/templates"; }
  [[nodiscard]] std::string key_path() const { return path_ + "/admin.key"; }

  void create() const;

  // Creates it if need be, and keeps other daemons out for as long as this object lives. Throws if one is in.
  void claim();

  // Claims the folder, and gives it a ledger if it is new. Throws if it has had a ledger that is now missing or empty:
  // to start afresh would silently drop every tenant's key and all that budgets have counted.
  void claim_with_ledger();

  [[nodiscard]] std::optional<std::string> read_key() const;
  [[nodiscard]] std::string read_or_create_key() const;

  // Tells what this folder's daemons made from what others did.
  [[nodiscard]] std::string read_or_create_installation() const;

  void publish_url(const std::string& url) const;
  void withdraw_url() const;

  // Whether a daemon holds the folder now. The daemon itself may not ask, as that would release its lock.
  [[nodiscard]] bool is_claimed() const { return holder().has_value(); }

  // That daemon's pid, which is 0 if it is in a namespace out of sight.
  [[nodiscard]] std::optional<pid_t> holder() const;

  // Nothing unless it is claimed.
  [[nodiscard]] std::optional<std::string> live_url() const;

 private:
  [[nodiscard]] std::string lock_path() const { return path_ + "/lock"; }
  [[nodiscard]] bool has_been_used() const;

  std::string path_;
  UniqueFd lock_;
};

}  // namespace sandfleet
