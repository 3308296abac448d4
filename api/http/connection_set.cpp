#include "api/http/connection_set.hpp"

#include <algorithm>
#include <utility>

namespace sandfleet {
namespace {

// A client that has kept the server waiting for less than this may be about to send its request, or to read its reply.
constexpr Duration kShortestStall = std::chrono::seconds(1);

}  // namespace

ConnectionSet::Entry ConnectionSet::add(HttpConnection& connection) {
  Entry entry;
  entry.list_ = &waiting_;
  entry.position_ = waiting_.insert(waiting_.end(), &connection);
  ++count_by_address_[connection.address()];
  return entry;
}

void ConnectionSet::remove(Entry& entry) {
  const std::string& address = (*entry.position_)->address();
  if (--count_by_address_[address] == 0) count_by_address_.erase(address);
  std::exchange(entry.list_, nullptr)->erase(entry.position_);
}

void ConnectionSet::move(Entry& entry, std::list<HttpConnection*>& list) {
  if (entry.list_ != nullptr) list.splice(list.end(), *std::exchange(entry.list_, &list), entry.position_);
}

std::vector<HttpConnection*> ConnectionSet::all() const {
  std::vector<HttpConnection*> both(waiting_.begin(), waiting_.end());
  both.insert(both.end(), others_.begin(), others_.end());
  return both;
}

bool ConnectionSet::close_longest_waiting(Instant now) {
  if (waiting_.empty() || now - waiting_.front()->waiting_since() < kShortestStall) return false;
  waiting_.front()->close();
  return true;
}

bool ConnectionSet::close_one_of_a_flood(const std::string& new_address) {
  const auto count_of = [this](const std::string& address) {
    const auto found = count_by_address_.find(address);
    return found == count_by_address_.end() ? 0 : found->second;
  };
  const std::int64_t far_more = 2 * (count_of(new_address) + 1);
  int left_to_search = 64;  // A flood makes up most of the list, so a short search finds it.
  for (HttpConnection* connection : waiting_) {
    if (--left_to_search < 0) break;
    if (!connection->tenant().empty() || count_of(connection->address()) <= far_more) continue;
    connection->close();
    return true;
  }
  return false;
}

void ConnectionSet::drop_unread_replies(Instant now, std::int64_t limit_bytes) {
  std::int64_t excess = -limit_bytes;
  std::map<std::string, std::int64_t> unread_by_tenant;
  std::vector<HttpConnection*> stalled;
  for (HttpConnection* connection : all()) {
    if (connection->unsent_bytes() == 0) continue;
    excess += connection->unsent_bytes();
    unread_by_tenant[connection->tenant()] += connection->unsent_bytes();
    if (now - connection->writing_since() >= kShortestStall) stalled.push_back(connection);
  }
  if (excess <= 0) return;
  std::ranges::sort(stalled, {}, &HttpConnection::writing_since);
  for (HttpConnection* connection : stalled) {
    std::int64_t& unread = unread_by_tenant.at(connection->tenant());
    if (excess <= 0 || unread <= limit_bytes / std::ssize(unread_by_tenant)) continue;
    unread -= connection->unsent_bytes();
    excess -= connection->unsent_bytes();
    connection->close();
  }
}

}  // namespace sandfleet
