// ccache:disable
#include "api/dashboard/files.hpp"

#include "os/embed.hpp"

SANDFLEET_EMBED(sandfleet::dashboard_files, dashboard_page, "dashboard.html")
SANDFLEET_EMBED(sandfleet::dashboard_files, dashboard_style, "dashboard.css")
SANDFLEET_EMBED(sandfleet::dashboard_files, dashboard_script, "dashboard.js")
