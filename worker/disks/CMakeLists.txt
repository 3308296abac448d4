sandfleet_library(disks
  SOURCES backing_store.cpp blank_disks.cpp disk_export.cpp disk_store.cpp extents.cpp folder_archive.cpp loop_mount.cpp
          mkfs.cpp saved_folder.cpp space_guard.cpp
  PUBLIC sandfleet_os
  PRIVATE fmt::fmt spdlog::spdlog)
