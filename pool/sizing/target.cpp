#include "pool/sizing/target.hpp"

#include <array>
#include <utility>

namespace sandfleet {
namespace {

constexpr auto kReasons = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"warm_min", "no more than warm_min is needed"},
    {"forecast", "sized for the runs expected"},
    {"daily_cycle", "runs surged at this time on the last two days"},
    {"timetable", "a burst is due, as they come at even intervals"},
    {"holding", "spares are cheaper to use up than to discard"},
    {"hint", "a caller has announced runs"},
    {"warm_max", "held down by warm_max"},
    {"idle_budget", "held down by the idle budget"},
    {"host_full", "held down by the host's capacity"},
    {"replacing", "outdated sandboxes are being replaced"},
    {"placed_elsewhere", "the template's work goes to another backend"},
    {"probing", "one start at a time tests whether the backend is back"},
    {"draining", "the pool is closing"},
});
static_assert(kReasons.size() == static_cast<std::size_t>(TargetReason::draining) + 1);

}  // namespace

std::string_view name_of(TargetReason reason) { return kReasons.at(static_cast<std::size_t>(reason)).first; }

std::string_view describe(TargetReason reason) { return kReasons.at(static_cast<std::size_t>(reason)).second; }

}  // namespace sandfleet
