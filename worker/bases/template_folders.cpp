#include "worker/bases/template_folders.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <filesystem>
#include <stdexcept>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

std::string with_final_slash(const std::filesystem::path& folder) { return folder / ""; }

TemplateFolder open_template_folder(const std::string& path, int flags) {
  if (!path.starts_with('/') || path.find('\0') != std::string::npos)
    throw std::invalid_argument(fmt::format("the template's folder \"{}\" is not an absolute path", path.c_str()));
  // The links in /proc lead wherever the worker may go, whatever its file system ids.
  open_how how{.flags = static_cast<std::uint64_t>(flags | O_DIRECTORY | O_CLOEXEC), .resolve = RESOLVE_NO_MAGICLINKS};
  const long file = checked(::syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how), "opening " + path);
  TemplateFolder folder{path, UniqueFd(static_cast<int>(file))};

  const std::string found = with_final_slash(std::filesystem::read_symlink(path_of_descriptor(folder.file.get())));
  const std::string own = with_final_slash(std::filesystem::current_path());
  if (found.starts_with(own) || own.starts_with(found))
    throw std::invalid_argument(fmt::format("{} would show the worker's folder, which has all sandboxes' files", path));
  return folder;
}

TemplateFolder open_and_lock(const std::string& path) {
  if (path.empty()) return {};
  TemplateFolder folder = open_template_folder(path, O_RDONLY);
  ::flock(folder.file.get(), LOCK_SH | LOCK_NB);
  return folder;
}

}  // namespace

TemplateFolders open_template_folders(const Template& spec, const std::optional<DaemonIds>& daemon) {
  TemplateFolders folders;
  use_files_as_daemon(daemon, [&] {
    folders.root = open_and_lock(spec.root);
    folders.packages = open_and_lock(spec.packages);
    // The daemon need only reach a mount's folder. What is in it is read with the sandboxes' rights.
    for (const Mount& mount : spec.mounts) folders.mounts.push_back(open_template_folder(mount.source, O_PATH));
  });
  return folders;
}

}  // namespace sandfleet
