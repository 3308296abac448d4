#include "store/usage.hpp"

#include <algorithm>

namespace sandfleet {

double Usage::usd() const {
  double sum = 0;
  for (const InState& state : states) sum += state.usd;
  return sum;
}

bool Usage::is_empty() const {
  return runs == 0 && std::ranges::all_of(states, [](const InState& state) { return state.time == Duration(0); });
}

void Usage::add(const Usage& other, int sign) {
  runs += sign * other.runs;
  warm_runs += sign * other.warm_runs;
  for (std::size_t index = 0; index < states.size(); ++index) {
    InState& state = states.at(index);
    state.time += sign * other.states.at(index).time;
    // Taking out all of the time must leave no rounding error behind.
    state.usd = state.time == Duration(0) ? 0 : state.usd + (sign * other.states.at(index).usd);
  }
  wait.add(other.wait, sign);
  run.add(other.run, sign);
  latency.add(other.latency, sign);
}

}  // namespace sandfleet
