add_executable(simulation audit.cpp clients.cpp fake_provider.cpp fake_worker.cpp life.cpp main.cpp story.cpp)
target_link_libraries(simulation PRIVATE sandfleet_runs sandfleet_survivors sandfleet_test_support spdlog::spdlog)
add_test(NAME Simulation COMMAND simulation 1 100)
