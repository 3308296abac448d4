sandfleet_library(channel
  SOURCES archive.cpp channel.cpp egress.cpp guest_files.cpp guest_ports.cpp guest_process.cpp guest_sandbox.cpp
          payload.cpp stall_watch.cpp standby.cpp syscall_filters.cpp
  PUBLIC sandfleet_backends sandfleet_frames sandfleet_os
  PRIVATE sandfleet_egress_proxy LibArchive::LibArchive PkgConfig::seccomp spdlog::spdlog)

# The assembler copies these files in, which neither the compiler's dependency list nor ccache can see.
set(guest_dir ${PROJECT_BINARY_DIR}/guest)
set(runners_dir ${PROJECT_SOURCE_DIR}/guest/runners)
file(GLOB runners ${runners_dir}/*.js ${runners_dir}/*.py ${runners_dir}/*.sh ${runners_dir}/*.R ${runners_dir}/*.java)
add_dependencies(sandfleet_channel sandfleet_guest sandfleet_node_reseed sandfleet_python_module)
set(programs sandfleet_guest libsandfleet_node_reseed.so libsandfleet_python_module.so)
list(TRANSFORM programs PREPEND ${guest_dir}/)
set_source_files_properties(payload.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${guest_dir},-I${runners_dir}"
  OBJECT_DEPENDS "${programs};${runners}")
