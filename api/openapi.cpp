// ccache:disable
#include "api/openapi.hpp"

#include "os/embed.hpp"

SANDFLEET_EMBED(sandfleet, openapi_json, "openapi.json")
