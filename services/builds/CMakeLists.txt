sandfleet_library(builds
  SOURCES archive.cpp build_log.cpp build_plan.cpp build_run.cpp build_service.cpp buildah_output.cpp registry_login.cpp
          step_functions.cpp step_scripts.cpp step_variables.cpp template_tags.cpp
  PUBLIC sandfleet_sandboxes
  PRIVATE fmt::fmt sandfleet_base64 sandfleet_image_making sandfleet_os spdlog::spdlog)

# The assembler copies the script in, which the compiler's dependency list cannot see.
set_source_files_properties(step_functions.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${CMAKE_CURRENT_SOURCE_DIR}" OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/step_functions.sh)
