// Turns the recent traffic into the features that the RankModel forecasts from.
#pragma once

#include "pool/sizing/rank_model.hpp"
#include "pool/sizing/rhythm.hpp"
#include "pool/sizing/traffic.hpp"

namespace sandfleet {

[[nodiscard]] RankModel::Prior situation_prior();

// `traffic` must have had at least one run.
[[nodiscard]] Situation situation_of(const Traffic& traffic, const Rhythm& rhythm, Duration lead);

}  // namespace sandfleet
