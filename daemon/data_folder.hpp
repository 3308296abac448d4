#pragma once

#include <optional>
#include <string>

#include "os/unique_fd.hpp"

namespace sandfleet {

// The pid of the process that has locked the file, which is 0 if its PID namespace is out of sight.
[[nodiscard]] std::optional<pid_t> lock_holder(const std::string& path);

// The folder in which a daemon keeps its ledger, and in which clients find the daemon's address and key.
//
// Any command may make a DataFolder, which touches nothing until it is asked to. The daemon's own claims the folder,
// and holds the claim until the daemon ends.
class DataFolder {
 public:
  // An empty `path` means the default folder.
  explicit DataFolder(const std::string& path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string ledger_path() const { return path_ + "/ledger.db"; }
  [[nodiscard]] std::string sandboxes_path() const { return path_ + "/sandboxes.db"; }
  [[nodiscard]] std::string templates_path() const { return path_ + "/templates"; }
  [[nodiscard]] std::string key_path() const { return path_ + "/admin.key"; }
  [[nodiscard]] std::string authority_path() const { return path_ + "/authority.key"; }

  void create() const;

  // Makes the ledger safe to open, and returns its path. Every command calls this before it first opens the ledger:
  // if a backup has been put in the ledger's place, SQLite must not apply the old write-ahead log to it.
  [[nodiscard]] std::string prepare_ledger() const;

  // Makes the built templates' files readable to sandboxes, and returns templates_path(). A command calls this before
  // it starts sandboxes: they have uids of their own, and a folder that was restored under a strict umask is readable
  // only to its owner.
  [[nodiscard]] std::string prepare_templates() const;

  // Creates the folder if need be, and keeps other daemons out for as long as this object lives. Throws if another
  // daemon has it.
  void claim();

  // Claims the folder, and gives it a ledger if it is new. Throws if the folder has had a ledger that is now missing or
  // empty, because starting afresh would silently drop every tenant's key and all that budgets have counted.
  void claim_with_ledger();

  [[nodiscard]] std::optional<std::string> read_key() const;
  [[nodiscard]] std::string read_or_create_key() const;

  // The key and the certificate of the authority that sandboxes with credentials trust.
  [[nodiscard]] std::string read_or_create_authority() const;

  // The installation's id, which tells the sandboxes of this folder's daemons from those of other daemons.
  [[nodiscard]] std::string read_or_create_installation() const;

  void publish_url(const std::string& url) const;
  void withdraw_url() const;

  // Whether a daemon holds the folder now. The daemon itself must not ask, because closing the lock's file would
  // release its lock.
  [[nodiscard]] bool is_claimed() const { return holder().has_value(); }

  // The pid of the daemon that holds the folder, which is 0 if its PID namespace is out of sight. The daemon itself
  // must not ask this either.
  [[nodiscard]] std::optional<pid_t> holder() const { return lock_holder(lock_path()); }

  // The daemon's URL. Nothing unless a daemon holds the folder.
  [[nodiscard]] std::optional<std::string> live_url() const;

 private:
  [[nodiscard]] std::string lock_path() const { return path_ + "/lock"; }
  [[nodiscard]] bool has_been_used() const;

  std::string path_;
  UniqueFd lock_;
};

}  // namespace sandfleet
