// The encoding of file entries and file events in a stream's `data` frames. The guest writes them, and the daemon reads
// them.
#pragma once

#include "core/files.hpp"
#include "guest/frame.hpp"

namespace sandfleet {

inline void write_entry(PayloadWriter& out, const FileEntry& entry) {
  out.text(entry.path).number(entry.mode).number(entry.target_mode).wide_number(entry.size);
  out.wide_number(entry.modified.time_since_epoch().count()).number(entry.is_users ? 1 : 0).text(entry.link_target);
}

inline FileEntry read_entry(PayloadReader& in) {
  return {.path = in.text(),
          .mode = in.number(),
          .target_mode = in.number(),
          .size = in.wide_number(),
          .modified = WallTime(Duration(static_cast<std::int64_t>(in.wide_number()))),
          .is_users = in.number() != 0,
          .link_target = in.text()};
}

inline void write_event(PayloadWriter& out, const FileEvent& event) {
  out.number(static_cast<std::uint32_t>(event.change)).text(event.name);
}

inline FileEvent read_event(PayloadReader& in) {
  const std::uint32_t change = in.number();
  if (change > static_cast<std::uint32_t>(FileChange::chmod)) throw ProtocolError("unknown change to a file");
  return {static_cast<FileChange>(change), in.text()};
}

}  // namespace sandfleet
