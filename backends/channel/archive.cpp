#include "backends/channel/archive.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <stdexcept>

#include "backends/channel/payload.hpp"

namespace sandfleet {
namespace {

std::string pack() {
  std::string tar;
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(), archive_write_free);
  const auto append = [](archive* /*writer*/, void* text, const void* bytes, std::size_t size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_set_format_ustar(writer.get());
  archive_write_add_filter_gzip(writer.get());
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  archive_write_open(writer.get(), &tar, nullptr, append, nullptr);
  for (const auto& [path, bytes, is_executable] : guest_payload()) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), std::string(path.substr(path.rfind('/') + 1)).c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | (is_executable ? 0555 : 0444));
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    archive_write_header(writer.get(), entry.get());
    archive_write_data(writer.get(), bytes.data(), bytes.size());
  }
  if (archive_write_close(writer.get()) != ARCHIVE_OK) throw std::runtime_error("cannot pack the guest's files");
  return tar;
}

}  // namespace

const std::string& guest_archive() {
  static const std::string packed = pack();
  return packed;
}

}  // namespace sandfleet
