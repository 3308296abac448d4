# The fuzzers are linked only for scripts/fuzz, and always compiled, so that they keep up with the code.
function(sandfleet_fuzzer name)
  if(SANDFLEET_FUZZ)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE sandfleet_host_options ${ARGN})
endfunction()

sandfleet_fuzzer(guest_frames sandfleet_channel spdlog::spdlog)
sandfleet_fuzzer(connect_frames sandfleet_base64 sandfleet_json_text fmt::fmt)
if(SANDFLEET_FUZZ) # Linking the whole API for this one source would build most of the daemon.
  target_sources(fuzz_connect_frames PRIVATE ${PROJECT_SOURCE_DIR}/api/common/fields.cpp)
endif()
sandfleet_fuzzer(multipart sandfleet_http)
sandfleet_fuzzer(proxy_request sandfleet_egress_proxy sandfleet_core)
sandfleet_fuzzer(trace sandfleet_csv sandfleet_os)
