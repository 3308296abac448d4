#include "services/sandboxes/volume_paths.hpp"

#include <fmt/core.h>

#include <climits>
#include <filesystem>

#include "core/outcome.hpp"
#include "core/paths.hpp"
#include "guest/switch_root.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostMounts = 16;
constexpr std::size_t kMostMountPathBytes = 255;

bool are_nested(const std::string& one, const std::string& other) {
  return is_at_or_below(one, other) || is_at_or_below(other, one);
}

[[noreturn]] void refuse_path(const std::string& path, const std::string& why) {
  throw Refused(RefusalCode::invalid_field, fmt::format("a volume cannot be mounted at {:.100}: {}", path, why));
}

void check_mount_path(const std::string& path, const Template& spec) {
  if (path.size() > kMostMountPathBytes || path.find('\0') != std::string::npos)
    refuse_path(path, fmt::format("the path has at most {} bytes, and no NUL", kMostMountPathBytes));
  if (!path.starts_with('/') || path.starts_with("//") || path.ends_with('/') ||
      std::filesystem::path(path).lexically_normal().native() != path)
    refuse_path(path, R"(the path must be absolute and plain, such as "/data")");
  for (const char* own : kOwnMounts) {
    if (is_at_or_below(path, own)) refuse_path(path, fmt::format("{} is the sandbox's own", own));
  }
  // The sandbox's first processes are in the work folder already, and would not see the volume.
  if (is_at_or_below(spec.work_folder, path))
    refuse_path(path, fmt::format("it would hide the work folder, {}", spec.work_folder));
  for (const Mount& mount : spec.mounts) {
    if (are_nested(path, mount.target)) refuse_path(path, "it is nested with the template's mount " + mount.target);
  }
}

}  // namespace

void check_volume_mounts(const std::vector<VolumeMount>& mounts, const Template& spec) {
  if (mounts.size() > kMostMounts)
    throw Refused(RefusalCode::invalid_field, fmt::format("a sandbox has at most {} volumes", kMostMounts));
  if (!mounts.empty() && spec.writable_root == WritableRoot::no) refuse_volumes_without_root(spec);
  for (auto mount = mounts.begin(); mount != mounts.end(); ++mount) {
    check_mount_path(mount->path, spec);
    for (auto earlier = mounts.begin(); earlier != mount; ++earlier) {
      if (are_nested(mount->path, earlier->path)) refuse_path(mount->path, "it is nested with " + earlier->path);
    }
  }
}

void refuse_volumes_without_root(const Template& spec) {
  throw Refused(
      RefusalCode::unsupported,
      fmt::format("volumes need a sandbox with a writable root, which those of template {} do not have", spec.name));
}

std::string path_in_volume(std::string_view path) {
  if (path.size() >= PATH_MAX || path.find('\0') != std::string_view::npos)
    throw Refused(RefusalCode::invalid_field, fmt::format("a path has at most {} bytes, and no NUL", PATH_MAX - 1));
  return normal_path(std::filesystem::path("/") / path);
}

std::string removable_in_volume(std::string_view path) {
  std::string whole = path_in_volume(path);
  if (whole == "/") throw Refused(RefusalCode::permission_denied, "/: a volume's root cannot be removed");
  return whole;
}

}  // namespace sandfleet
