// ccache:disable, because ccache cannot see the embedded file.
#include "os/embed.hpp"
#include "services/builds/step_scripts.hpp"

SANDFLEET_EMBED(sandfleet, step_functions, "step_functions.sh")
