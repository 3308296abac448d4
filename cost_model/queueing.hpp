#pragma once

// Formulas for runs that arrive independently of each other. A `load` is the mean number that want a slot at once.
namespace sandfleet {

// Erlang B: the share of runs that find every slot busy, if they then go elsewhere.
[[nodiscard]] double share_overflowing(double slots, double load);

// Erlang C: the same, if they then wait.
[[nodiscard]] double share_waiting(double slots, double load);

// The least count that a Poisson variable exceeds with a probability of at most `chance`.
[[nodiscard]] double count_rarely_exceeded(double mean, double chance);

}  // namespace sandfleet
