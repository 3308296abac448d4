// ccache:disable
#include "api/v1/openapi.hpp"

#include "os/embed.hpp"

SANDFLEET_EMBED(sandfleet, openapi_json, "openapi.json")
