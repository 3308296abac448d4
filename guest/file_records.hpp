// The encoding of file entries and file events in a stream's `data` frames. The guest writes them, and the daemon reads
// them.
#pragma once

#include "core/files.hpp"
#include "guest/frame.hpp"

namespace sandfleet {

inline constexpr std::uint32_t kEntryIsUsers = 1;
inline constexpr std::uint32_t kEntryHasMetadata = 2;

inline void write_metadata(PayloadWriter& out, const FileMetadata& metadata) {
  out.number(static_cast<std::uint32_t>(metadata.size()));
  for (const auto& [name, value] : metadata) out.text(name).text(value);
}

inline FileMetadata read_metadata(PayloadReader& in) {
  FileMetadata metadata;
  for (std::uint32_t left = in.number(); left > 0; --left) {
    std::string name = in.text();
    metadata[std::move(name)] = in.text();
  }
  return metadata;
}

inline void write_entry(PayloadWriter& out, const FileEntry& entry) {
  out.text(entry.path).number(entry.mode).number(entry.target_mode).wide_number(entry.size);
  out.wide_number(entry.modified.time_since_epoch().count());
  out.number((entry.is_users ? kEntryIsUsers : 0) | (entry.metadata.empty() ? 0 : kEntryHasMetadata));
  out.text(entry.link_target);
  if (!entry.metadata.empty()) write_metadata(out, entry.metadata);
}

inline FileEntry read_entry(PayloadReader& in) {
  FileEntry entry{.path = in.text(),
                  .mode = in.number(),
                  .target_mode = in.number(),
                  .size = in.wide_number(),
                  .modified = WallTime(Duration(static_cast<std::int64_t>(in.wide_number())))};
  const std::uint32_t flags = in.number();
  entry.is_users = (flags & kEntryIsUsers) != 0;
  entry.link_target = in.text();
  if ((flags & kEntryHasMetadata) != 0) entry.metadata = read_metadata(in);
  return entry;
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
