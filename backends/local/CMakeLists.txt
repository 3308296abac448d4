sandfleet_library(local_backend
  SOURCES base.cpp base_command.cpp cgroup.cpp cgroup_host.cpp cgroup_tree.cpp disk_home.cpp guest_files.cpp
          homes.cpp host_advice.cpp launch.cpp local_backend.cpp local_enclosure.cpp syscall_filters.cpp
  PUBLIC sandfleet_backends
  PRIVATE sandfleet_guest_sandbox sandfleet_os PkgConfig::seccomp spdlog::spdlog)

# The assembler copies these files in, which neither the compiler's dependency list nor ccache can see.
set(guest_dir ${PROJECT_BINARY_DIR}/guest)
set(runners_dir ${PROJECT_SOURCE_DIR}/guest/runners)
file(GLOB runners ${runners_dir}/*.js ${runners_dir}/*.py ${runners_dir}/*.sh)
add_dependencies(sandfleet_local_backend sandfleet_guest sandfleet_python_module)
set_source_files_properties(guest_files.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${guest_dir},-I${runners_dir}"
  OBJECT_DEPENDS "${guest_dir}/sandfleet_guest;${guest_dir}/libsandfleet_python_module.so;${runners}")
