// In a sandbox with a root user the supervisor is root, and does each client's work under that client's account. In
// any other sandbox it has the one uid that all programs have, and nothing here has an effect.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "guest/accounts.hpp"
#include "guest/frame.hpp"

namespace sandfleet {

// The account of the template's user. Nothing if the sandbox has no root user.
[[nodiscard]] const std::optional<UserAccount>& usual_account();

// Reads the optional last field of a request, which names its user. Throws std::system_error with EUSERS if the
// sandbox has no such user.
[[nodiscard]] std::optional<UserAccount> read_account(PayloadReader& payload);

struct FileAccount {
  std::optional<UserAccount> account;
  bool has_roots_access = false;  // As in FileUser.
};

// Reads the user of a request on files, and the optional field after it.
[[nodiscard]] FileAccount read_file_account(PayloadReader& payload);

// Adds HOME, USER and LOGNAME to NAME=value entries that lack them, unless the account is the usual one.
void add_account_variables(const std::optional<UserAccount>& account, std::vector<std::string>& variables);

// While an object exists, the supervisor has only the account's rights, and a program that it starts has them for good.
class ActingAs {
 public:
  explicit ActingAs(const std::optional<UserAccount>& account);
  explicit ActingAs(const FileAccount& user);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

 private:
  bool has_changed_ids_;
};

}  // namespace sandfleet
