// Gives a mount namespace another root. The calls neither allocate nor throw, so a forked child may make them. They
// return -1 and set errno on failure.
#pragma once

#include <array>
#include <span>

#include "os/unique_fd.hpp"

namespace sandfleet {

// The mounts that a sandbox has beside any root. Each is a real folder in every root that the worker makes.
inline constexpr std::array kOwnMounts{"/dev", "/proc", "/sandfleet", "/sys"};

// A mount that moves to the same path in the new root, with those below it.
struct CarriedMount {
  const char* path = nullptr;
  UniqueFd copy;
};

// Makes the detached mount `root` the root of every process in the namespace, and drops all mounts but `carried`.
[[nodiscard]] int switch_root(int root, std::span<CarriedMount> carried);

// Makes the missing folders of `path`, with their parent's owner, and returns whether it made any. A saved root may
// have a file or a broken link in the way, which gets the ending ".moved", and a number if that name is taken.
bool make_folders(const char* path);

// Attaches a detached mount at `path`, after `make_folders` if need be.
[[nodiscard]] int attach_mount(int mount, const char* path);

}  // namespace sandfleet
