sandfleet_library(images SOURCES open_image.cpp PUBLIC sandfleet_os)

sandfleet_library(image_making
  SOURCES build.cpp build_sandbox.cpp collect.cpp dockerfile.cpp draft.cpp fetch.cpp host_program.cpp image_facts.cpp
          oci_layout.cpp
          package_recipe.cpp reference.cpp size_guard.cpp store_layout.cpp tree.cpp unpack.cpp
  PUBLIC sandfleet_core sandfleet_images
  PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json sandfleet_root_user sandfleet_digest)
