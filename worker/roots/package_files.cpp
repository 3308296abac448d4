#include "worker/roots/package_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "os/files.hpp"

namespace sandfleet {
namespace {

std::string md5(std::string_view bytes) {
  std::array<unsigned char, 16> sum{};
  EVP_Digest(bytes.data(), bytes.size(), sum.data(), nullptr, EVP_md5(), nullptr);
  return fmt::format("{:02x}", fmt::join(sum, ""));
}

bool is_of_toolchain(std::string_view path) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"/etc/java-", "/etc/maven/", "/etc/mono/", "/etc/octave", "/etc/R/", "/etc/ImageMagick-"});
  return std::ranges::any_of(kPrefixes, [path](std::string_view prefix) { return path.starts_with(prefix); });
}

// Java does not start without this file, which hosts often change, and which holds no credentials.
bool may_be_changed(std::string_view path) {
  return path.starts_with("/etc/java-") && path.ends_with("/java.security");
}

}  // namespace

// dpkg lists each configuration file in a line " PATH MD5", with the sum of the package's own version.
std::vector<PackageFile> package_files(PackageFiles which) {
  constexpr const char* kStatus = "/var/lib/dpkg/status";
  constexpr std::string_view kStart = "\n /etc/";
  constexpr std::size_t kSumDigits = 32;
  std::vector<PackageFile> files;
  if (!std::filesystem::exists(kStatus)) return files;
  const std::string status = read_file(kStatus);
  for (std::size_t at = status.find(kStart); at != std::string::npos; at = status.find(kStart, at + 1)) {
    const std::string_view line = std::string_view(status).substr(at + 2, status.find('\n', at + 1) - at - 2);
    const std::size_t space = line.rfind(' ');
    if (space == std::string_view::npos || line.size() - space - 1 != kSumDigits) continue;
    PackageFile file{.path = std::string(line.substr(0, space))};
    if (which == PackageFiles::of_toolchains && !is_of_toolchain(file.path)) continue;
    struct stat found{};
    if (::lstat(file.path.c_str(), &found) < 0 || !S_ISREG(found.st_mode) || ::access(file.path.c_str(), R_OK) < 0)
      continue;
    file.content = read_file(file.path);
    file.mode = found.st_mode & ACCESSPERMS;
    if (may_be_changed(file.path) || md5(file.content) == line.substr(space + 1)) files.push_back(std::move(file));
  }
  // R loads none of its default packages without this file, which dpkg does not list. Hosts put tokens in their own.
  constexpr const char* kPackagesRenviron = "/usr/lib/R/etc/Renviron.ucf";
  if (std::filesystem::exists(kPackagesRenviron))
    files.push_back({"/etc/R/Renviron", read_file(kPackagesRenviron), 0644});
  return files;
}

}  // namespace sandfleet
