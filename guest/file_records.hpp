// The encoding of file entries and file events in a stream's `data` frames. The guest writes them, and the daemon reads
// them.
#pragma once

#include "core/files.hpp"
#include "guest/frame.hpp"

namespace sandfleet {

inline constexpr std::uint32_t kEntryIsUsers = 1;
inline constexpr std::uint32_t kEntryHasMetadata = 2;
inline constexpr std::uint32_t kEntryHasOwnerAndTimes = 4;
inline constexpr std::uint32_t kRightNotSet = 0xffff'ffff;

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

inline void write_rights(PayloadWriter& out, const FileRights& rights) {
  for (const auto& right : {rights.uid, rights.gid, rights.mode}) out.number(right.value_or(kRightNotSet));
}

inline FileRights read_rights(PayloadReader& in) {
  FileRights rights;
  for (auto* right : {&rights.uid, &rights.gid, &rights.mode}) {
    if (const std::uint32_t number = in.number(); number != kRightNotSet) *right = number;
  }
  return rights;
}

inline void write_upload_options(PayloadWriter& out, const UploadOptions& options) {
  write_metadata(out, options.metadata);
  write_rights(out, options.rights);
  out.number(options.replaces ? 1 : 0);
}

inline UploadOptions read_upload_options(PayloadReader& in) {
  UploadOptions options;
  if (!in.is_done()) options.metadata = read_metadata(in);
  if (!in.is_done()) options.rights = read_rights(in);
  if (!in.is_done()) options.replaces = in.number() != 0;
  return options;
}

inline WallTime read_time(PayloadReader& in) { return WallTime(Duration(static_cast<std::int64_t>(in.wide_number()))); }

inline void write_entry(PayloadWriter& out, const FileEntry& entry) {
  out.text(entry.path).number(entry.mode).number(entry.target_mode).wide_number(entry.size);
  out.wide_number(entry.modified.time_since_epoch().count());
  out.number((entry.is_users ? kEntryIsUsers : 0) | (entry.metadata.empty() ? 0 : kEntryHasMetadata) |
             kEntryHasOwnerAndTimes);
  out.text(entry.link_target);
  if (!entry.metadata.empty()) write_metadata(out, entry.metadata);
  out.number(entry.uid).number(entry.gid);
  out.wide_number(entry.accessed.time_since_epoch().count()).wide_number(entry.changed.time_since_epoch().count());
}

inline FileEntry read_entry(PayloadReader& in) {
  FileEntry entry{.path = in.text(),
                  .mode = in.number(),
                  .target_mode = in.number(),
                  .size = in.wide_number(),
                  .modified = read_time(in)};
  const std::uint32_t flags = in.number();
  entry.is_users = (flags & kEntryIsUsers) != 0;
  entry.link_target = in.text();
  if ((flags & kEntryHasMetadata) != 0) entry.metadata = read_metadata(in);
  if ((flags & kEntryHasOwnerAndTimes) == 0) return entry;
  entry.uid = in.number();
  entry.gid = in.number();
  entry.accessed = read_time(in);
  entry.changed = read_time(in);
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
