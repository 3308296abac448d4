find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(date CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE) # Keeps fmt::format in fmt/core.h.
endif()
find_package(LibArchive REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(SQLiteCpp CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(tl-expected CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(valijson CONFIG REQUIRED PATHS ${PROJECT_SOURCE_DIR}/build/valijson) # The scripts unpack it there.
find_package(ZLIB REQUIRED)

# Version 3, for the HTML reports.
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js /usr/local/share/javascript/chart.js REQUIRED)
find_file(PROTOZERO protozero/pbf_writer.hpp REQUIRED) # Headers only, for CRIU's protocol and files.
find_library(STATIC_SODIUM libsodium.a REQUIRED) # For the guests in a cloud and in a pod.
find_package(PkgConfig REQUIRED)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(python REQUIRED python3) # Headers only: the runner's module uses the stable ABI.

if(SANDFLEET_TESTS)
  find_package(GTest CONFIG REQUIRED)
  find_package(rapidcheck CONFIG REQUIRED)
  include(GoogleTest)
endif()
