sandfleet_test(worker
  SOURCES cgroup_host_test.cpp message_socket_test.cpp usage_journal_test.cpp
  LIBRARIES sandfleet_machine sandfleet_test_support sandfleet_worker)

add_subdirectory(disks)
