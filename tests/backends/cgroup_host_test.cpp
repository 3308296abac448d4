#include "worker/cgroups/cgroup_host.hpp"

#include <gtest/gtest.h>

#include <stdexcept>

namespace sandfleet {
namespace {

std::string mount(const std::string& root, const std::string& folder, const std::string& type,
                  const std::string& options) {
  return "30 23 0:26 " + root + " " + folder + " rw,nosuid shared:4 - " + type + " cgroup rw," + options + "\n";
}

std::string v1_mounts(const std::string& root) {
  return "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mount(root, "/cg/cpuset", "cgroup", "cpuset") +
         mount(root, "/cg/cpu,cpuacct", "cgroup", "cpu,cpuacct") + mount(root, "/cg/memory", "cgroup", "memory") +
         mount(root, "/cg/pids", "cgroup", "pids");
}

std::string v2_mount(const std::string& root, const std::string& folder = "/cg") {
  return mount(root, folder, "cgroup2", "nsdelegate");
}

TEST(LocateCgroup, FindsEachControllersFolder) {
  const std::string v1_lines = "5:pids:/c\n4:memory:/a\n3:cpu,cpuacct:/b\n2:cpuset:/other\n1:name=systemd:/other\n";
  const std::vector<std::string> v1_folders{"/cg/memory/a", "/cg/cpu,cpuacct/b", "/cg/pids/c"};
  const struct {
    const char* behaviour;
    std::string cgroup;
    std::string mountinfo;
    bool is_v2;
    std::vector<std::string> folders;
  } cases[] = {
      {"v2", "0::/user.slice/a.scope\n", v2_mount("/"), true, {"/cg/user.slice/a.scope"}},
      {"v2 in a cgroup namespace", "0::/\n", v2_mount("/"), true, {"/cg"}},
      {"a name with a colon", "0::/pod:1\n", v2_mount("/"), true, {"/cg/pod:1"}},
      {"only a subtree is mounted", "0::/docker/1/job\n", v2_mount("/docker/1"), true, {"/cg/job"}},
      {"a mount of another subtree", "0::/ab\n", v2_mount("/a", "/other") + v2_mount("/"), true, {"/cg/ab"}},
      {"v1", v1_lines, v1_mounts("/"), false, v1_folders},
      {"hybrid", v1_lines + "0::/x\n", v2_mount("/", "/cg/unified") + v1_mounts("/"), false, v1_folders},
      {"v1 in a container",
       "3:pids:/docker/1\n2:memory:/docker/1\n1:cpu,cpuacct:/docker/1\n",
       v1_mounts("/docker/1"),
       false,
       {"/cg/memory", "/cg/cpu,cpuacct", "/cg/pids"}},
      {"v1 mounted together",
       "1:cpu,memory,pids:/a\n",
       mount("/", "/cg", "cgroup", "cpu,memory,pids"),
       false,
       {"/cg/a"}},
  };
  for (const auto& [behaviour, cgroup, mountinfo, is_v2, folders] : cases) {
    const CgroupPath path = locate_cgroup(cgroup, mountinfo);
    EXPECT_EQ(path.is_v2, is_v2) << behaviour;
    EXPECT_EQ(path.folders(), folders) << behaviour;
  }
}

TEST(LocateCgroup, RefusesAHostThatCannotApplyEveryLimit) {
  const struct {
    const char* behaviour;
    std::string cgroup;
    std::string mountinfo;
  } cases[] = {
      {"nothing is mounted", "0::/\n", ""},
      {"v1 without pids", "2:memory:/\n1:cpu,cpuacct:/\n", v1_mounts("/")},
      {"memory is on v1 and the rest on v2", "1:memory:/\n0::/\n", v1_mounts("/") + v2_mount("/")},
      {"our cgroup is outside the mount", "0::/mine\n", v2_mount("/theirs")},
  };
  for (const auto& [behaviour, cgroup, mountinfo] : cases) {
    EXPECT_THROW(std::ignore = locate_cgroup(cgroup, mountinfo), std::runtime_error) << behaviour;
  }
}

}  // namespace
}  // namespace sandfleet
