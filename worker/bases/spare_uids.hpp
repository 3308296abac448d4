#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "os/unique_fd.hpp"
#include "worker/bases/host_ids.hpp"
#include "worker/bases/user_namespace.hpp"

namespace sandfleet {

// The host uid of one sandbox.
struct SandboxUid {
  uid_t on_host = 0;
  uid_t in_base = 0;  // The same uid as the base's user namespace numbers it.
};

// A block of host uids that nothing else uses, from which each sandbox gets its own. With root the block comes from a
// range that is set aside for containers, and without from the user's subordinate uids. The Machine owns it, and no
// other worker can claim the block until this process has ended.
class SpareUids {
 public:
  SpareUids();

  // Why the host gives this worker no block, if it gives none.
  [[nodiscard]] const std::string& why_none() const { return why_none_; }
  [[nodiscard]] uid_t first() const { return block_.outside; }

  // Makes the user namespace of a base that runs as `user`. Blocks, and may be called from any thread.
  [[nodiscard]] UniqueFd make_base_namespace(HostUser user, bool maps_block) const;

  // Takes a uid, which is free again once the last copy of the pointer is gone. Throws if all are taken. Both this call
  // and the release must be on the event loop.
  [[nodiscard]] std::shared_ptr<const SandboxUid> take();

  // The same for sandboxes with a root user, each of which has a whole block of uids and of gids. A base's namespace
  // maps every block to itself, but the base has no capability, so it reaches a block only through a namespace that the
  // worker has made. `take_block` gives the block's first id.
  [[nodiscard]] static UniqueFd make_root_base_namespace(HostUser user);
  [[nodiscard]] std::shared_ptr<const SandboxUid> take_block();

 private:
  void claim_block();
  [[nodiscard]] UniqueFd claim_next_block(IdRange& block);

  std::string why_none_;
  UniqueFd claim_;
  IdRange block_;
  std::uint32_t ever_taken_ = 0;
  // Released ids are taken before any new ones, so that what is cached for each stays small.
  using Released = std::shared_ptr<std::deque<SandboxUid>>;
  [[nodiscard]] static std::shared_ptr<const SandboxUid> take_from(const Released& released);
  Released released_ = std::make_shared<std::deque<SandboxUid>>();
  Released released_blocks_ = std::make_shared<std::deque<SandboxUid>>();
  IdMap untried_blocks_;
  std::vector<UniqueFd> block_claims_;
};

}  // namespace sandfleet
