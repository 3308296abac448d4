sandfleet_test(disks SOURCES disk_store_test.cpp extents_test.cpp saved_folder_test.cpp LIBRARIES sandfleet_disks)
