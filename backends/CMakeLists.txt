# The interfaces alone, which is all that the scheduler may see.
add_library(sandfleet_backends INTERFACE)
target_link_libraries(sandfleet_backends INTERFACE sandfleet_async sandfleet_core)

add_subdirectory(channel)
add_subdirectory(local)
add_subdirectory(docker)
add_subdirectory(kubernetes)
add_subdirectory(cloud)
