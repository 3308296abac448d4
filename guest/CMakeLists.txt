sandfleet_library(frames SOURCES frame.cpp)

# These two run inside sandboxes, and the daemon carries them in its binary. Every sandbox maps the first and most
# inherit the second, so both leave out all that they do not use.
function(sandfleet_guest_options target)
  target_compile_options(${target} PRIVATE -O2 -ffunction-sections -fdata-sections)
  target_link_options(${target} PRIVATE -s LINKER:--gc-sections,--as-needed,-z,now)
endfunction()

set(spawner spawn_loop.cpp spawn_sandbox.cpp ../os/descriptor_passing.cpp)

add_executable(sandfleet_guest main.cpp child.cpp connection_stream.cpp file_streams.cpp file_system.cpp frame.cpp
                               link.cpp mailbox.cpp process_stream.cpp supervisor.cpp watch_stream.cpp
                               ../os/files.cpp ${spawner})
sandfleet_guest_options(sandfleet_guest)
target_link_libraries(sandfleet_guest PRIVATE Boost::headers)
target_link_options(sandfleet_guest PRIVATE -static-pie)

add_library(sandfleet_python_module MODULE python_module.cpp ${spawner})
sandfleet_guest_options(sandfleet_python_module)
target_compile_options(sandfleet_python_module PRIVATE -fno-exceptions)
target_link_options(sandfleet_python_module PRIVATE -static-libstdc++ -static-libgcc)
target_include_directories(sandfleet_python_module SYSTEM PRIVATE ${python_INCLUDE_DIRS})
