#pragma once

#include <cstdint>
#include <string>

// Makes the file systems of the stored format, each in a new sparse file that is synced. A failure leaves no file.
namespace sandfleet {

inline constexpr std::int64_t kBackingLogBytes = 64 << 20;  // The least that mkfs.xfs accepts.

// Throws, naming the package or the kernel's module, if this host cannot make or mount them.
void require_file_systems();

void make_backing_image(const std::string& image, std::int64_t bytes);

// The image has room for at least `bytes` of content and `files` files, and starts as a copy of the folder `skeleton`.
void make_disk_image(const std::string& image, std::int64_t bytes, int files, const std::string& skeleton);

}  // namespace sandfleet
