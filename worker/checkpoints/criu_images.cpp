#include "worker/checkpoints/criu_images.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <boost/endian/conversion.hpp>
#include <cstring>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "guest/accounts.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMagicBytes = 8;
constexpr std::size_t kSizeBytes = 4;

// The numbers of seccomp.proto and userns.proto.
namespace image_field {
enum Filters : std::uint8_t { filter = 1 };
enum Filter : std::uint8_t { program = 1, previous = 2, flags = 3 };
enum Maps : std::uint8_t { uid_map = 1, gid_map = 2 };
enum Range : std::uint8_t { inside = 1, outside = 2, count = 3 };
}  // namespace image_field

std::string with_message(std::string_view image, const std::string& message) {
  std::string text(image.substr(0, kMagicBytes));
  text.resize(kMagicBytes + kSizeBytes);
  boost::endian::store_little_u32(reinterpret_cast<unsigned char*>(&text[kMagicBytes]),
                                  static_cast<std::uint32_t>(message.size()));
  return text + message;
}

struct SavedFilter {
  std::vector<sock_filter> program;
  std::optional<std::uint32_t> previous;  // The index of the next filter in its processes' chain.
  std::uint32_t flags = 0;
  bool is_inherited = false;
};

SavedFilter read_without_passed_calls(protozero::pbf_reader fields, std::string_view inherited) {
  SavedFilter filter;
  while (fields.next()) {
    if (fields.tag() == image_field::program) {
      const protozero::data_view bytes = fields.get_view();
      filter.is_inherited = std::string_view(bytes.data(), bytes.size()) == inherited;
      filter.program.resize(bytes.size() / sizeof(sock_filter));
      std::memcpy(filter.program.data(), bytes.data(), filter.program.size() * sizeof(sock_filter));
    } else if (fields.tag() == image_field::previous) {
      filter.previous = fields.get_uint32();
    } else if (fields.tag() == image_field::flags) {
      filter.flags = fields.get_uint32();
    } else {
      fields.skip();
    }
  }
  for (sock_filter& step : filter.program) {
    if (step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_USER_NOTIF) step.k = SECCOMP_RET_ALLOW;
  }
  return filter;
}

}  // namespace

std::string without_passed_calls(std::string_view image, std::string_view inherited) {
  const std::string saved(image.substr(kMagicBytes + kSizeBytes));
  std::vector<SavedFilter> filters;
  for (protozero::pbf_reader fields(saved); fields.next(image_field::filter);)
    filters.push_back(read_without_passed_calls(fields.get_message(), inherited));

  // Each filter keeps its index, by which processes name it. So one is left out by making it a copy of the next.
  for (SavedFilter& filter : filters) {
    if (filter.is_inherited && filter.previous) filter = SavedFilter(filters.at(*filter.previous));
  }
  std::string message;
  protozero::pbf_writer all(message);
  for (const SavedFilter& filter : filters) {
    protozero::pbf_writer fields(all, image_field::filter);
    fields.add_bytes(image_field::program, reinterpret_cast<const char*>(filter.program.data()),
                     filter.program.size() * sizeof(sock_filter));
    if (filter.previous && !filters.at(*filter.previous).is_inherited)
      fields.add_uint32(image_field::previous, *filter.previous);
    fields.add_uint32(image_field::flags, filter.flags);
  }
  return with_message(image, message);
}

std::string with_id_block(std::string_view image, uid_t first_id) {
  std::string message;
  protozero::pbf_writer maps(message);
  for (const auto map : {image_field::uid_map, image_field::gid_map}) {
    protozero::pbf_writer range(maps, map);
    range.add_uint32(image_field::inside, 0);
    range.add_uint32(image_field::outside, first_id);
    range.add_uint32(image_field::count, kIdsInSandbox);
  }
  return with_message(image, message);
}

}  // namespace sandfleet
