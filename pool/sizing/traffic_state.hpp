// Turns the recent traffic into the features that the RankModel forecasts from.
#pragma once

#include "pool/sizing/period_detector.hpp"
#include "pool/sizing/rank_model.hpp"
#include "pool/sizing/traffic.hpp"

namespace sandfleet {

[[nodiscard]] RankModel::Prior feature_prior();

// `traffic` must have had at least one run.
[[nodiscard]] TrafficState traffic_state_of(const Traffic& traffic, const PeriodDetector& periods, Duration lead);

}  // namespace sandfleet
