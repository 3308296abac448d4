sandfleet_library(images SOURCES open_image.cpp PUBLIC sandfleet_os)
