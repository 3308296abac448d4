#pragma once

#include <functional>

// Formulas for runs that arrive independently of each other. A `load` is the mean number that want a slot at once.
// A number of slots that is not whole gives a figure between those of its neighbours.
namespace sandfleet {

// Erlang B: the share of runs that find every slot busy, if they then go elsewhere.
[[nodiscard]] double share_overflowing(double slots, double load);

// Erlang C: the share of runs that find every slot busy, if they then wait for one.
[[nodiscard]] double share_waiting(double slots, double load);

// The probability that a Poisson variable exceeds `count`. It is approximate for a mean above 400.
[[nodiscard]] double chance_exceeding(double count, double mean);

// The least count that a Poisson variable exceeds with a probability of at most `chance`.
[[nodiscard]] double count_rarely_exceeded(double mean, double chance);

// The least whole number, from `least` up, for which `is_enough` holds. It must then hold for every larger number too.
[[nodiscard]] double least_enough(double least, const std::function<bool(double)>& is_enough);

}  // namespace sandfleet
