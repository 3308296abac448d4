sandfleet_library(frames SOURCES frame.cpp)
sandfleet_library(root_user SOURCES accounts.cpp switch_root.cpp)
sandfleet_library(spawn_network SOURCES spawn_network.cpp spawn_nftables.cpp PUBLIC sandfleet_os)
sandfleet_library(guest_network SOURCES dns_message.cpp stand_ins.cpp tcp_segment.cpp)  # For the tests.
sandfleet_library(sealed_message SOURCES sealed_message.cpp sealed_stream.cpp PRIVATE Boost::headers ${STATIC_SODIUM})

# The targets below run inside sandboxes, and are embedded in the daemon's binary. Every sandbox maps one or two of
# them, so the linker drops all unused code.
function(sandfleet_guest_options target)
  target_compile_options(${target} PRIVATE -O2 -ffunction-sections -fdata-sections)
  target_link_options(${target} PRIVATE -s LINKER:--gc-sections,--as-needed,-z,now)
endfunction()

set(spawner spawn_loop.cpp spawn_network.cpp spawn_nftables.cpp spawn_root_user.cpp spawn_sandbox.cpp switch_root.cpp
            ../os/descriptor_passing.cpp)

add_library(sandfleet_supervisor OBJECT cell_processes.cpp child.cpp connection_stream.cpp file_streams.cpp
                                        file_system.cpp frame.cpp guest_channel.cpp process_stream.cpp supervise.cpp
                                        supervisor.cpp watch_stream.cpp ../os/files.cpp
                                        accounts.cpp acting_as.cpp file_names.cpp output_log.cpp upload_draft.cpp
                                        connection_gate.cpp direct_network.cpp direct_stream.cpp dns_message.cpp
                                        file_metadata.cpp name_server.cpp raw_tcp_socket.cpp stand_ins.cpp
                                        tcp_segment.cpp)
sandfleet_guest_options(sandfleet_supervisor)
target_link_libraries(sandfleet_supervisor PUBLIC Boost::headers)
target_link_options(sandfleet_supervisor INTERFACE -static-pie)

add_executable(sandfleet_guest main.cpp mailbox.cpp memory_kills.cpp network_probe.cpp sealed_message.cpp
                               handover.cpp mailbox_source.cpp worker_socket.cpp ${spawner})
sandfleet_guest_options(sandfleet_guest)
target_link_libraries(sandfleet_guest PRIVATE sandfleet_supervisor ${STATIC_SODIUM})

add_executable(sandfleet_pod_guest pod/confinement.cpp pod/handshake.cpp pod/main.cpp pod/network_thread.cpp
                                   pod/tunnel.cpp sealed_message.cpp sealed_stream.cpp ../os/descriptor_passing.cpp
                                   ../os/random.cpp)
sandfleet_guest_options(sandfleet_pod_guest)
target_link_libraries(sandfleet_pod_guest PRIVATE sandfleet_supervisor ${STATIC_SODIUM})

add_library(sandfleet_python_module MODULE python_module.cpp ${spawner})
sandfleet_guest_options(sandfleet_python_module)
target_compile_options(sandfleet_python_module PRIVATE -fno-exceptions)
target_link_options(sandfleet_python_module PRIVATE -static-libstdc++ -static-libgcc)
target_include_directories(sandfleet_python_module SYSTEM PRIVATE ${python_INCLUDE_DIRS})

add_library(sandfleet_node_reseed MODULE node_reseed.cpp)
sandfleet_guest_options(sandfleet_node_reseed)
target_compile_options(sandfleet_node_reseed PRIVATE -fno-exceptions -fno-stack-protector)
target_link_options(sandfleet_node_reseed PRIVATE -nostdlib)
