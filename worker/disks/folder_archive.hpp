#pragma once

#include <string_view>

// Copies a folder to an archive and back. docs/storage.md describes the format.
//
// These run in a child that was forked from a process with threads. So they use neither the heap nor exceptions: a
// failure prints its cause to stderr and exits, with errno as the exit code.
namespace sandfleet {

[[noreturn]] void exit_with_errno(std::string_view doing);

template <typename Result>
Result or_exit(Result result, std::string_view doing) {
  if (result < 0) exit_with_errno(doing);
  return result;
}

// Leaves out sockets. Fails rather than take the reserve of the archive's file system. The folder must not change
// meanwhile.
void write_folder_archive(int folder, int archive);

// Deletes what the folder holds, and gives it what the archive holds.
void read_folder_archive(int folder, int archive);

}  // namespace sandfleet
