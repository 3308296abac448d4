// The two changes that the worker makes to CRIU's image files. Such a file is two magic numbers, and then messages of
// protocol buffers, each after its size.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace sandfleet {

// Returns the text of seccomp.img with no rule that passes a call to a listener.
//
// CRIU restores filters without their listener, so those calls would fail. Restored processes inherit a filter with
// only those rules, and a new listener, from CRIU itself. That filter, `inherited`, is left out when they are saved
// again, as otherwise each generation would have one more.
[[nodiscard]] std::string without_passed_calls(std::string_view image, std::string_view inherited);

// Returns the text of a userns-N.img that maps the sandbox's ids to the block from `first_id`. CRIU keeps all other ids
// as the sandbox sees them.
[[nodiscard]] std::string with_id_block(std::string_view image, uid_t first_id);

}  // namespace sandfleet
