#include "worker/roots/overlay.hpp"

#include <fcntl.h>

#include <filesystem>

#include "os/files.hpp"
#include "tests/worker/disks/own_mounts.hpp"

namespace sandfleet {
namespace {

using OverlayTest = OwnMountsTest;

TEST_F(OverlayTest, KeepsEvenRootFromWhatAPublicLayerDoesNotShowToAll) {
  for (const char* folder : {"view/shown", "host/shown/closed", "disk/layer"})
    std::filesystem::create_directories(folder);
  write_file("host/shown/open", "public", 0644);
  write_file("host/shown/private", "secret", 0640);
  write_file("host/shown/closed/file", "secret", 0644);
  std::filesystem::permissions("host/shown/closed", std::filesystem::perms::owner_all);

  Overlay overlay(".", /*mapping=*/-1, /*root=*/{});
  overlay.add_public_layer({"view", "host"}, "shown");
  const UniqueFd root = overlay.mount_writable("disk", "layer", /*is_durable=*/true);
  const auto error_of = [&root](const char* path, int flags) {
    return UniqueFd(::openat(root.get(), path, flags)) ? 0 : errno;
  };
  EXPECT_EQ(error_of("open", O_RDWR), 0);
  EXPECT_EQ(read_file("disk/layer/open"), "public");
  EXPECT_EQ(error_of("private", O_RDONLY), EACCES);
  EXPECT_EQ(error_of("private", O_RDWR), EACCES);
  EXPECT_EQ(error_of("closed/file", O_RDONLY), EACCES);
}

}  // namespace
}  // namespace sandfleet
