#include "worker/bases/spare_uids.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <random>
#include <sstream>

#include "guest/accounts.hpp"
#include "guest/layout.hpp"
#include "os/error.hpp"

namespace sandfleet {
namespace {

constexpr std::uint32_t kFirstInBase = 100'000;

// Above the ranges that useradd and systemd-nspawn give out, and below those that systemd reserves from 0x7FFE0000.
constexpr std::uint32_t kFirstForRoot = 0x7000'0000;
constexpr std::uint32_t kEndForRoot = 0x7FFE'0000;
constexpr std::uint32_t kRootBlockSize = kIdsInSandbox;

// The usual 65,536 subordinate uids are enough for eight workers.
constexpr std::uint32_t kSubordinateBlockSize = 8192;

IdMap blocks_for_root() {
  const IdMap mapped = own_id_map("uid_map");
  IdMap blocks;
  for (std::uint32_t first = kFirstForRoot; first < kEndForRoot; first += kRootBlockSize) {
    const auto holds_block = [first](const IdRange& range) {
      return range.inside <= first && first + kRootBlockSize - range.inside <= range.count;
    };
    if (std::ranges::any_of(mapped, holds_block)) blocks.push_back({kFirstInBase, first, kRootBlockSize});
  }
  if (!blocks.empty()) return blocks;
  throw std::runtime_error(
      fmt::format("the worker's container maps none of the uids from {} to {}", kFirstForRoot, kEndForRoot - 1));
}

std::string own_user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> storage{};
  ::getpwuid_r(::geteuid(), &entry, storage.data(), storage.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(::geteuid());
}

IdMap subordinate_blocks() {
  const std::string name = own_user_name();
  std::ifstream file("/etc/subuid");
  IdMap blocks;
  for (std::string line; std::getline(file, line);) {
    std::ranges::replace(line, ':', ' ');
    std::string user;
    std::uint32_t first = 0;
    std::uint32_t count = 0;
    if (!(std::istringstream(line) >> user >> first >> count) || count == 0) continue;
    if (user != name && user != std::to_string(::geteuid())) continue;
    const std::uint32_t size = std::min(count, kSubordinateBlockSize);
    for (std::uint32_t index = 0; index < count / size; ++index)
      blocks.push_back({kFirstInBase, first + (index * size), size});
  }
  if (blocks.empty()) throw std::runtime_error(fmt::format("the user {} has no subordinate uids in /etc/subuid", name));
  return blocks;
}

// The claim is the name of an abstract socket, which needs no file and ends with its process. Nothing listens on it.
UniqueFd try_claim(const IdRange& block) {
  UniqueFd socket(checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string name = fmt::format("sandfleet-uids-{}", block.outside);
  name.copy(&address.sun_path[1], name.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0) return socket;
  if (errno != EADDRINUSE) checked(-1, "claiming a block of uids");
  return {};
}

}  // namespace

SpareUids::SpareUids() {
  try {
    claim_block();
    std::ignore = make_base_namespace({::geteuid(), ::getegid()}, /*maps_block=*/true);
  } catch (const std::runtime_error& error) {
    why_none_ = error.what();
    claim_.reset();
  }
}

void SpareUids::claim_block() {
  IdMap blocks = ::geteuid() == 0 ? blocks_for_root() : subordinate_blocks();
  // A claim is seen only in its own network namespace. The random order keeps workers in different ones apart too.
  std::ranges::shuffle(blocks, std::mt19937(std::random_device()()));
  untried_blocks_ = std::move(blocks);
  claim_ = claim_next_block(block_);
}

UniqueFd SpareUids::claim_next_block(IdRange& block) {
  while (!untried_blocks_.empty()) {
    block = untried_blocks_.back();
    UniqueFd claim = try_claim(block);
    untried_blocks_.pop_back();
    if (claim) return claim;
  }
  throw std::runtime_error("all blocks of spare uids are in use, by this worker's sandboxes or by other workers");
}

UniqueFd SpareUids::make_base_namespace(HostUser user, bool maps_block) const {
  IdMap uids{{layout::kUserId, user.uid, 1}};
  if (maps_block) uids.push_back(block_);
  return make_user_namespace(user, uids, {{layout::kUserId, user.gid, 1}});
}

std::shared_ptr<const SandboxUid> SpareUids::take() {
  if (released_->empty()) {
    if (ever_taken_ == block_.count)
      throw std::runtime_error(fmt::format("all {} host uids for sandboxes are in use", block_.count));
    released_->push_back({block_.outside + ever_taken_, block_.inside + ever_taken_});
    ++ever_taken_;
  }
  return take_from(released_);
}

UniqueFd SpareUids::make_root_base_namespace(HostUser user) {
  const IdMap blocks = blocks_for_root();
  const std::uint32_t first = blocks.front().outside;
  const IdRange all{first, first, blocks.back().outside + kRootBlockSize - first};
  // Root owns it, and so has every right over the sandboxes that CRIU needs, even where it lacks CAP_SYS_RESOURCE.
  return make_root_namespace({}, {{layout::kUserId, user.uid, 1}, all}, {{layout::kUserId, user.gid, 1}, all},
                             /*parent=*/-1);
}

std::shared_ptr<const SandboxUid> SpareUids::take_block() {
  if (released_blocks_->empty()) {
    IdRange block;
    block_claims_.push_back(claim_next_block(block));
    released_blocks_->push_back({block.outside, block.outside});
  }
  return take_from(released_blocks_);
}

std::shared_ptr<const SandboxUid> SpareUids::take_from(const Released& released) {
  const SandboxUid uid = released->front();
  released->pop_front();
  return {new SandboxUid(uid), [released](const SandboxUid* ended) {
            released->push_back(*ended);
            delete ended;
          }};
}

}  // namespace sandfleet
