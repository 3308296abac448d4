sandfleet_library(render
  SOURCES focus.cpp format.cpp page_files.cpp render_csv.cpp render_html.cpp render_terminal.cpp text.cpp
  PUBLIC sandfleet_calendar
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json utf8proc csv)

# The assembler copies these files in, which the compiler's dependency list cannot see.
cmake_path(GET CHART_JS PARENT_PATH chart_dir)
set(page_dir ${CMAKE_CURRENT_SOURCE_DIR}/page)
set_source_files_properties(page_files.cpp PROPERTIES
  COMPILE_OPTIONS "-Wa,-I${page_dir},-I${chart_dir}"
  OBJECT_DEPENDS "${CHART_JS};${page_dir}/page.html;${page_dir}/page.css;${page_dir}/charts.js")

add_subdirectory(plan)
add_subdirectory(spend)
add_subdirectory(sizing)
