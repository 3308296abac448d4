// ccache:disable
#include "report/page_files.hpp"

#include "os/embed.hpp"

SANDFLEET_EMBED(sandfleet::page_files, page_template, "page.html")
SANDFLEET_EMBED(sandfleet::page_files, page_style, "page.css")
SANDFLEET_EMBED(sandfleet::page_files, chart_library, "chart.min.js")
SANDFLEET_EMBED(sandfleet::page_files, chart_script, "charts.js")
