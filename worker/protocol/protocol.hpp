// The protocol between a daemon and a worker. It runs over any byte stream (message_socket.hpp). The daemon sends
// requests, each a map with an `op`. A request with a `call` number gets one reply with that number, whenever it is
// ready, so the worker never speaks unasked: an event is the reply to a request that waits for it. A failure's reply
// has `error`, and perhaps `is_unavailable`, `is_disk_full` or `is_checkpoint_failure`. Requests are begun in the order
// in which they come. A * marks what came with version 3, and a + what came with 4.
//
//   op               fields                  reply
//   hello            protocol                version, build, protocol, saved [name], ends [[id, time_us]], running
//                                            [{id, name, base, base_bytes, checkpoint_bytes*, unshared_bytes*,
//                                            has_volumes+}]
//   prepare          settings                cgroup, user, why_no_disks, why_no_root_user (from version 2), lacks,
//                                            has_criu*, makes_sockets+, knows_volumes+
//   stop                                     none: the stream ends when the worker has saved its sandboxes and
//                                            exited, or has put off its exit because the disk is full
//   start_image_job+                         a socket to the job: see image_job.hpp
//
//   start_base       base, template          bytes and lack (text, or empty), when the base is ready
//   await_base       base                    when the base has ended, or lives on only for kept sandboxes
//   check_base       base                    takes_requests
//   drop_base        base
//
//   start            id, base                bytes, has_disk, has_root, kills_file and the channel, when the guest
//                                            has spoken
//                    and snapshot*,          also memory_bytes, why_no_memory, unshared_bytes. Restored processes are
//                    restores_processes*     held still until `keep`
//   kill             id
//   await_end        id                      when no process is left
//   remove           id                      when nothing is left but a kept sandbox's files; perhaps save_error
//   freeze           id, is_frozen
//   memory_kills     id                      kills
//   cpu_demand       id                      cores
//   held_bytes       id                      bytes
//   watch_memory     id, growth_bytes        bytes, or nothing if the host cannot
//   await_growth     id                      has_grown, when the watch goes off or is replaced
//   unwatch_memory   id
//   resize+          id, cpu, memory_bytes,  refusal, if the sandbox does not fit
//                    disk_bytes
//   usage+           id                      cpu_us, memory_bytes, cache_bytes, disk_bytes
//   make_socket+     id, is_ipv6             an unconnected TCP socket of the sandbox's network
//
//   keep             id, name, restores      has_disk; the sandbox now outlives the daemon
//                    and volumes+ [{id, path}]
//   adopt            id, is_frozen           bytes, has_disk, has_root, kills_file and a new channel
//   save_files       id
//   checkpoint*      id                      checkpoint_bytes, when no process is left. Ends its watch too
//   wake*            id                      unshared_bytes
//   snapshot*        name, snapshot, memory, memory_bytes, why_no_memory
//                    is_durable
//   measure_files*   names                   bytes [number]: what each takes beyond those before it
//   has_files        name                    has_files
//   discard_files    name
//   await_unsaved    bytes                   bytes, when the memory of files that wait for room on the disk differs
//   forget_ends      before_us               the ledger has every end before that time
//
//   create_volume+   name, bytes, files      when the disk is durable. `discard_files` deletes it
//   serve_volume+    name                    the channel of a new file server, which ends with that channel
//   measure_volume+  name                    bytes
//
//   hold_listener    address and the socket
//   get_listener     address                 the socket, if one is held for that address
//   hold_connection  the socket
//   take_connection                          a socket, if any is left
//
// Sockets and channels are passed as descriptors, which only a worker on the daemon's machine can do. Such a
// worker's `kills_file` is the cgroup's file from which `memory_kills` counts.
#pragma once

#include <string>

namespace sandfleet::protocol {

// The version covers the guests' frames too, as a worker brings its own guest. It rises with each addition. A daemon
// drives any worker from kOldestVersion up to its own, and asks an older worker only what that one knows.
inline constexpr int kVersion = 4;
inline constexpr int kOldestVersion = 1;
inline constexpr int kFirstWithSnapshots = 3;
inline constexpr int kFirstWithAuthority = 4;  // As in Template.

// From that version, when more watched sandboxes than this have grown and wait for the daemon to act, the worker
// freezes the others itself, until their next `watch_memory`, `unwatch_memory` or `freeze`.
inline constexpr std::size_t kMostUnbrakedSandboxes = 4;

// In the data folder.
inline constexpr const char* kSocketName = "worker.sock";
inline constexpr const char* kLockName = "worker.lock";

// The release of this program.
[[nodiscard]] const char* release();
// Tells apart any two builds, also of one release.
[[nodiscard]] const std::string& build_id();

}  // namespace sandfleet::protocol
