sandfleet_test(worker
  SOURCES accounts_test.cpp cgroup_host_test.cpp interrupt_after_test.cpp message_socket_test.cpp overlay_test.cpp
          usage_journal_test.cpp
  LIBRARIES sandfleet_machine sandfleet_root_user sandfleet_test_support sandfleet_worker)

add_subdirectory(disks)
