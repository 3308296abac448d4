// Which features of the traffic the forecast goes by.
#pragma once

#include "pool/sizing/rank_model.hpp"
#include "pool/sizing/rhythm.hpp"
#include "pool/sizing/traffic.hpp"

namespace sandfleet {

[[nodiscard]] RankModel::Prior situation_prior();

// The traffic must have begun.
[[nodiscard]] Situation situation_of(const Traffic& traffic, const Rhythm& rhythm, Duration lead);

}  // namespace sandfleet
