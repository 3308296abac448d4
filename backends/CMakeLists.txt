# The interfaces in this folder's headers. The scheduler may use these, and none of the backends below.
add_library(sandfleet_backends INTERFACE)
target_link_libraries(sandfleet_backends INTERFACE sandfleet_async sandfleet_core)

add_subdirectory(channel)
add_subdirectory(local)
add_subdirectory(docker)
add_subdirectory(kubernetes)
add_subdirectory(cloud)
