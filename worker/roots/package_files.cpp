#include "worker/roots/package_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/stat.h>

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

}  // namespace

// dpkg lists each configuration file in a line " PATH MD5", with the sum of the package's own version.
std::vector<PackageFile> unchanged_package_files() {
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
    struct stat found{};
    if (::lstat(file.path.c_str(), &found) < 0 || !S_ISREG(found.st_mode) || ::access(file.path.c_str(), R_OK) < 0)
      continue;
    file.content = read_file(file.path);
    file.mode = found.st_mode & ACCESSPERMS;
    if (md5(file.content) == line.substr(space + 1)) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace sandfleet
