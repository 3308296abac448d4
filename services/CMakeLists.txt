add_subdirectory(builds)
add_subdirectory(runs)
add_subdirectory(sandboxes)
add_subdirectory(tools)
