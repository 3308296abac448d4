#include "guest/accounts.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "os/unique_fd.hpp"

namespace sandfleet {
namespace {

using Entry = std::vector<std::string_view>;

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::optional<uid_t> parse_id(std::string_view text) {
  uid_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  return error == std::errc() && end == text.end() && id < kIdsInSandbox ? std::optional(id) : std::nullopt;
}

// Both files have a name in the first field and an id in the third.
std::vector<Entry> entries_in(std::string_view text, std::size_t fields) {
  std::vector<Entry> entries;
  for (const std::string_view line : split_at(text, '\n')) {
    if (Entry entry = split_at(line, ':'); entry.size() >= fields && !entry[0].empty() && parse_id(entry[2]))
      entries.push_back(std::move(entry));
  }
  return entries;
}

uid_t id_of(const Entry& entry) { return parse_id(entry[2]).value_or(0); }

const Entry* find_entry(const std::vector<Entry>& entries, std::string_view name_or_id) {
  const std::optional<uid_t> id = parse_id(name_or_id);
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return id ? id_of(entry) == *id : entry[0] == name_or_id; });
  return found == entries.end() ? nullptr : &*found;
}

std::optional<UserAccount> find_user(std::string_view name_or_id, std::string_view passwd) {
  const std::vector<Entry> users = entries_in(passwd, 6);
  if (const Entry* entry = find_entry(users, name_or_id)) {
    const std::optional<gid_t> gid = parse_id((*entry)[3]);
    if (!gid) return std::nullopt;
    return UserAccount{std::string((*entry)[0]), id_of(*entry), *gid, {}, std::string((*entry)[5])};
  }
  if (name_or_id == "root") return UserAccount{.name = "root", .home = "/root"};
  const std::optional<uid_t> uid = parse_id(name_or_id);
  return uid ? std::optional(UserAccount{.uid = *uid}) : std::nullopt;
}

}  // namespace

std::optional<UserAccount> find_account(std::string_view user, std::string_view passwd, std::string_view group) {
  const std::size_t colon = user.find(':');
  std::optional<UserAccount> account = find_user(user.substr(0, colon), passwd);
  if (!account) return std::nullopt;
  const std::vector<Entry> groups = entries_in(group, 4);
  if (colon != std::string_view::npos) {
    const Entry* named = find_entry(groups, user.substr(colon + 1));
    const std::optional<gid_t> gid = named != nullptr ? id_of(*named) : parse_id(user.substr(colon + 1));
    if (!gid) return std::nullopt;
    account->gid = *gid;
  }
  account->groups = {account->gid};
  if (colon != std::string_view::npos || account->name.empty()) return account;
  for (const Entry& entry : groups) {
    const bool is_member = std::ranges::count(split_at(entry[3], ','), account->name) > 0;
    if (is_member && id_of(entry) != account->gid) account->groups.push_back(id_of(entry));
  }
  return account;
}

std::optional<UserAccount> look_up_account(std::string_view user) {
  return find_account(user, read_account_file("/etc/passwd"), read_account_file("/etc/group"));
}

std::string read_account_file(const char* path) {
  constexpr off_t kMostBytes = 4 << 20;
  const UniqueFd file(::open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode)) return {};
  std::string text(std::min(status.st_size, kMostBytes), '\0');
  text.resize(std::max<ssize_t>(0, ::read(file.get(), text.data(), text.size())));
  return text;
}

}  // namespace sandfleet
