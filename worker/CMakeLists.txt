sandfleet_library(worker_protocol
  SOURCES protocol/folder_socket.cpp protocol/message_socket.cpp protocol/protocol.cpp
  PUBLIC sandfleet_async sandfleet_os sandfleet_template_json
  PRIVATE fmt::fmt)
target_compile_definitions(sandfleet_worker_protocol PRIVATE SANDFLEET_VERSION="${PROJECT_VERSION}")

add_subdirectory(disks)

sandfleet_library(machine
  SOURCES bases/base.cpp bases/base_command.cpp bases/base_identity.cpp bases/build_sandbox.cpp bases/enclosure.cpp
          bases/forked_child.cpp bases/host_ids.cpp bases/idmapped_mounts.cpp bases/launch.cpp bases/network_files.cpp
          bases/own_files.cpp bases/passed_calls.cpp bases/size_files.cpp bases/spare_uids.cpp
          bases/template_folders.cpp bases/user_namespace.cpp cgroups/cgroup.cpp cgroups/cgroup_host.cpp
          cgroups/cgroup_monitor.cpp cgroups/cgroup_tree.cpp checkpoints/base_files.cpp checkpoints/checkpoint.cpp
          checkpoints/criu.cpp checkpoints/criu_images.cpp checkpoints/parking.cpp cpus/cpu_counts.cpp
          cpus/threads.cpp host_advice.cpp
          machine.cpp roots/host_system.cpp roots/overlay.cpp roots/package_files.cpp
          roots/template_packages.cpp roots/template_root.cpp
  PUBLIC sandfleet_backends sandfleet_disks sandfleet_images sandfleet_os
  PRIVATE OpenSSL::Crypto sandfleet_channel sandfleet_root_user sandfleet_spawn_network spdlog::spdlog)

sandfleet_library(worker
  SOURCES checkpoint_trial.cpp growth_watches.cpp holdings.cpp hosted_sandbox.cpp hosted_snapshots.cpp
          image_jobs.cpp saved_sandboxes.cpp session.cpp unsaved_files.cpp usage_journal.cpp worker.cpp
          worker_folder.cpp volumes/file_server.cpp volumes/hosted_volumes.cpp
  PUBLIC sandfleet_worker_protocol
  PRIVATE sandfleet_channel sandfleet_disks sandfleet_frames sandfleet_machine spdlog::spdlog)
