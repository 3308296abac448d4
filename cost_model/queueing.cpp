#include "cost_model/queueing.hpp"

#include <boost/math/distributions/poisson.hpp>

namespace sandfleet {

// Sums the reciprocal's series from the end where its terms matter, which takes steps in the order of the load's root.
double share_overflowing(double slots, double load) {
  if (slots <= 0) return 1;
  if (load <= 0) return 0;
  double reciprocal = 1;
  double term = 1;
  for (auto left = static_cast<std::int64_t>(slots); left > 0 && term > reciprocal * 1e-17; --left) {
    term *= static_cast<double>(left) / load;
    reciprocal += term;
    if (reciprocal > 1e18) return 0;
  }
  return 1 / reciprocal;
}

double share_waiting(double slots, double load) {
  if (slots <= load) return 1;
  const double overflowing = share_overflowing(slots, load);
  return overflowing / (1 - (load / slots * (1 - overflowing)));
}

double count_rarely_exceeded(double mean, double chance) {
  if (mean <= 0 || chance >= 1) return 0;
  using Policy =
      boost::math::policies::policy<boost::math::policies::promote_double<false>,
                                    boost::math::policies::discrete_quantile<boost::math::policies::integer_round_up>>;
  return quantile(complement(boost::math::poisson_distribution<double, Policy>(mean), chance));
}

}  // namespace sandfleet
